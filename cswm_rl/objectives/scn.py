"""Slot Contrastive Networks (Racah and Chandar, 2020)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_data.ranges import Weight
from cswm_rl.data.batches import Batch
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives.objective import ENCODER_ALONE, Objective, Task, encode


def _pick_own(scores: Tensor) -> Tensor:
    """Cross-entropy of the diagonal of each ``[n, n]`` matrix, by rows."""
    return -F.log_softmax(scores, dim=2).diagonal(dim1=1, dim2=2).mean()


def scn_terms(slots: Tensor, following: Tensor, saliency: Tensor, diversity: Tensor) -> dict[str, Tensor]:
    """Under a ``[D, D]`` bilinear score, each of ``[B, K, D]`` slots picks itself one step later: among that slot
    of all samples (saliency), and among its own sample's slots (diversity).
    """
    return {
        "saliency": _pick_own((slots @ saliency).transpose(0, 1) @ following.permute(1, 2, 0)),
        "diversity": _pick_own(slots @ diversity @ following.mT),
    }


class SlotContrast(Objective):
    recipe = ENCODER_ALONE
    capturable = True

    @dataclass(frozen=True)
    class Options:
        diversity_weight: Weight = 1.0

    def __init__(self, task: Task, options: Options) -> None:
        super().__init__(task, options)
        size = task.model.spec.embedding_dim
        self.saliency, self.diversity = nn.Parameter(torch.eye(size)), nn.Parameter(torch.eye(size))

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        slots = encode(model.encoder, batch, batch.rows)
        with torch.autocast(slots.device.type, enabled=False):
            terms = scn_terms(slots[:, :-1].flatten(0, 1), slots[:, 1:].flatten(0, 1), self.saliency, self.diversity)
        return terms | {"diversity": self.options.diversity_weight * terms["diversity"]}
