"""The normalised, temperature-scaled cross-entropy, between predictions and true next states (Luz, 2020)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cswm_rl.data.batches import Batch
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives.objective import Objective, one_step


def cosines(first: Tensor, second: Tensor) -> Tensor:
    """Between all pairs of rows, each normalised alone. bfloat16 is too coarse near 1."""
    with torch.autocast(first.device.type, enabled=False):
        exact = torch.promote_types(first.dtype, torch.float32)
        return F.normalize(first.flatten(1).to(exact)) @ F.normalize(second.flatten(1).to(exact)).T


def nt_xent(predicted: Tensor, following: Tensor, temperature: float) -> Tensor:
    """Each of ``[B, K, D]`` predictions picks its own next state, and each state its own prediction."""
    logits = cosines(predicted, following) / temperature
    own = torch.arange(len(logits), device=logits.device)
    return (F.cross_entropy(logits, own) + F.cross_entropy(logits.T, own)) / 2


class NtXent(Objective):
    capturable = uses_temperature = True

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        _, predicted, following = one_step(model, batch)
        return {"nt_xent": nt_xent(predicted, following, self.temperature)}
