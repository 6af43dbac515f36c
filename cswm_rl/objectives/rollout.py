"""A contrastive loss on multi-step predictions: each must pick its true state from all in the batch."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.data.batches import Batch
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives.objective import Objective

INITIAL_SHARPNESS = 3.7
DISTANCE_FLOOR = 0.01


def pick_loss(predicted: Tensor, states: Tensor, ids: Tensor, sharpness: Tensor) -> Tensor:
    """Cross-entropy of each of N flat predictions picking its own state, with copies of that state left out.

    Logits fall with the logarithm of the distance, so near misses matter as much at every scale.
    """
    with torch.autocast(states.device.type, enabled=False):
        lengths = predicted.square().sum(dim=1, keepdim=True) + states.square().sum(dim=1)
        distances = torch.addmm(lengths, predicted, states.T, alpha=-2).clamp(min=0)
        logits = -sharpness * (distances + DISTANCE_FLOOR).log()
        copies = (ids[:, None] == ids).fill_diagonal_(False)
        return F.cross_entropy(logits.masked_fill(copies, -torch.inf), torch.arange(len(ids), device=ids.device))


class Rollout(Objective):
    """Scores the open-loop rollout from each window's start, and the one-step prediction from every state."""

    def __init__(self) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(INITIAL_SHARPNESS)))

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        slots = model.encoder(batch.observe(batch.rows.ravel())).unflatten(0, batch.rows.shape)
        actions = batch.actions
        path = [slots[:, 0]]
        for step in range(slots.shape[1] - 1):
            path.append(model.advance(path[-1], None if actions is None else actions[:, step]))
        predictions = {
            "rollout": torch.stack(path[1:], dim=1).flatten(0, 1),
            "one_step": model.advance(slots[:, :-1].flatten(0, 1), None if actions is None else actions.flatten(0, 1)),
        }
        states, ids = slots[:, 1:].flatten(0, 1).flatten(1), batch.ids[:, 1:].flatten()
        terms = {}
        for name, predicted in predictions.items():
            terms[f"{name}_pick"] = pick_loss(predicted.flatten(1), states, ids, self.log_sharpness.exp())
            terms[f"{name}_error"] = F.l1_loss(predicted.flatten(1), states)
        return terms
