"""SimCLR (Chen et al., 2020)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.data.batches import Batch
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives.nt_xent import cosines
from cswm_rl.objectives.objective import TWO_VIEWS, Objective, Task, encode

HEAD_WIDTH, PROJECTION = 256, 64


def projection_head(inputs: int) -> nn.Sequential:
    """From ``[..., K, D]`` slots."""
    return nn.Sequential(nn.Flatten(-2), nn.Linear(inputs, HEAD_WIDTH), nn.ReLU(), nn.Linear(HEAD_WIDTH, PROJECTION))


def simclr_loss(views: Tensor, temperature: float) -> Tensor:
    """Each of ``[N, 2, P]`` views picks its twin among the other 2N - 1."""
    flat = views.flatten(0, 1)
    logits = (cosines(flat, flat) / temperature).fill_diagonal_(-torch.inf)
    return F.cross_entropy(logits, torch.arange(len(flat), device=flat.device) ^ 1)


class SimClr(Objective):
    """Two views of each window's first observation."""

    recipe = TWO_VIEWS
    capturable = uses_temperature = True

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.head = projection_head(task.model.spec.features)

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        slots = encode(model.encoder, batch, batch.rows[:, :1].expand(-1, 2), afresh=True)
        return {"simclr": simclr_loss(self.head(slots), self.temperature)}
