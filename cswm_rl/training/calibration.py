"""Setting an encoder's normalisation from data."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from cswm_rl.models.spec import ModelSpec
from cswm_rl.models.world_model import WorldModel
from cswm_rl.patches import Observations
from cswm_rl.training.run_folder import new_model

ADAPTATION_FRAMES = 501
CALIBRATION_ROWS = 512


def calibrate(encoder: nn.Module, batches: Iterable[Observations]) -> None:
    """Recomputes the statistics of batch normalisation, since running averages lag, and leaves eval mode on."""
    norms = [module for module in encoder.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = None
    encoder.train()
    with torch.no_grad():
        for batch in batches:
            encoder(batch)
    encoder.eval()
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum


def untrained_model(spec: ModelSpec, seed: int, observations: Tensor) -> WorldModel:
    """Random weights, frozen, with the background and the normalisation of some observations."""
    model = new_model(spec, seed)
    shuffled = observations[torch.randperm(len(observations), generator=torch.Generator().manual_seed(seed))]
    model.encoder.adapt(shuffled[:ADAPTATION_FRAMES].chunk(spec.stack, dim=1)[0])
    calibrate(model.encoder, shuffled.tensor_split(1 + len(shuffled) // CALIBRATION_ROWS))
    return model.eval().requires_grad_(False)
