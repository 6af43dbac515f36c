"""Setting an encoder's normalisation from data."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from cswm_rl.models.encoders.base import extras_of
from cswm_rl.models.spec import ModelSpec
from cswm_rl.models.world_model import WorldModel, new_model
from cswm_rl.runtime.patches import Observations

ADAPTATION_FRAMES = 501
CALIBRATION_ROWS = 512


def calibrate(encoder: nn.Module, batches: Iterable[Observations]) -> None:
    """Recomputes the statistics of batch normalisation, since running averages lag, and leaves eval mode on."""
    update_bn(batches, encoder)
    encoder.eval()


def untrained_model(spec: ModelSpec, seed: int, observations: Tensor) -> WorldModel:
    """Random weights, frozen, with the background and the normalisation of some observations."""
    model = new_model(spec, seed)
    shuffled = observations[torch.randperm(len(observations), generator=torch.Generator().manual_seed(seed))]
    extras_of(model.encoder).adapt(shuffled[:ADAPTATION_FRAMES].chunk(spec.stack, dim=1)[0])
    calibrate(model.encoder, shuffled.tensor_split(1 + len(shuffled) // CALIBRATION_ROWS))
    return model.eval().requires_grad_(False)
