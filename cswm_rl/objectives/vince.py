"""Video noise-contrastive estimation (Gordon et al., 2020). A window stands for a video."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.data.batches import Batch
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives.nt_xent import cosines
from cswm_rl.objectives.objective import Objective, Task, encode
from cswm_rl.objectives.simclr import PROJECTION, projection_head

QUEUE, MOMENTUM = 2048, 0.99


def vince_loss(queries: Tensor, keys: Tensor, queue: Tensor, temperature: float) -> Tensor:
    """Every pair of a video's ``[B, N, P]`` queries and keys must beat other videos' keys and the ``[Q, P]`` queue."""
    count, frames = queries.shape[:2]
    logits = cosines(queries.flatten(0, 1), torch.cat([keys.flatten(0, 1).to(queue), queue])) / temperature
    videos = torch.arange(logits.shape[1], device=logits.device) // frames
    own = videos[: len(logits), None] == videos
    negatives = logits.masked_fill(own, -torch.inf).logsumexp(dim=1, keepdim=True)
    return (F.softplus(negatives - logits) * own).sum() / (count * frames**2)


class Vince(Objective):
    queue: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.head, self._temperature = projection_head(task.model.spec.features), task.temperature
        self.slow = copy.deepcopy(nn.ModuleList([task.model.encoder, self.head])).requires_grad_(False)
        self.register_buffer("queue", torch.randn(QUEUE, PROJECTION))

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        queries = self.head(encode(model.encoder, batch, batch.rows))
        with torch.no_grad():
            for slow, quick in zip(
                self.slow.parameters(), [*model.encoder.parameters(), *self.head.parameters()], strict=True
            ):
                slow.lerp_(quick, 1 - MOMENTUM)
            keys = self.slow[1](encode(self.slow[0], batch, batch.rows, afresh=True))
        loss = vince_loss(queries, keys, self.queue, self._temperature)
        self.queue.copy_(torch.cat([keys[:, 0].to(self.queue), self.queue])[:QUEUE])
        return {"vince": loss}
