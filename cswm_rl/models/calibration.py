"""Setting an encoder's normalisation from data."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from cswm_rl.models.encoders.base import extras_of
from cswm_rl.models.world_model import WorldModel, new_model
from cswm_rl.runtime.patches import Observations

ADAPTATION_FRAMES = 501
CALIBRATION_ROWS = 512


def calibrate(encoder: nn.Module, batches: Iterable[Observations]) -> None:
    """Recomputes the statistics of batch normalisation, since running averages lag, and leaves eval mode on."""
    update_bn(batches, encoder)
    encoder.eval()


def untrained_model(trained: WorldModel, seed: int, observations: Callable[[], Tensor]) -> WorldModel:
    """Random weights, frozen. It finds the same objects, or has the background and normalisation of observations."""
    spec, model = trained.spec, new_model(trained.spec, seed)
    if spec.has_objects:
        model.encoder.load_state_dict(dict(trained.encoder.named_buffers()), strict=False)
        return model.eval().requires_grad_(False)
    sample = observations()
    shuffled = sample[torch.randperm(len(sample), generator=torch.Generator().manual_seed(seed))]
    extras_of(model.encoder).adapt(shuffled[:ADAPTATION_FRAMES].chunk(spec.stack, dim=1)[0])
    calibrate(model.encoder, shuffled.tensor_split(1 + len(shuffled) // CALIBRATION_ROWS))
    return model.eval().requires_grad_(False)
