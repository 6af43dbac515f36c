"""Video noise-contrastive estimation (Gordon et al., 2020). A window stands for a video."""

import copy
from dataclasses import dataclass
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_data.ranges import Share
from cswm_rl.data.batches import Batch
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives.nt_xent import cosines
from cswm_rl.objectives.objective import TWO_VIEWS, Objective, Task, encode
from cswm_rl.objectives.simclr import PROJECTION, projection_head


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

    recipe = TWO_VIEWS | {"window": 3}
    capturable = uses_temperature = True

    @dataclass(frozen=True)
    class Options:
        queue: Annotated[int, Meta(ge=1, le=2**20)] = 2048
        momentum: Share = 0.99

    def __init__(self, task: Task, options: Options) -> None:
        super().__init__(task, options)
        self.head = projection_head(task.model.spec.features)
        self.slow = copy.deepcopy(nn.ModuleList([task.model.encoder, self.head])).requires_grad_(False)
        self.register_buffer("queue", torch.randn(options.queue, PROJECTION))

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        queries = self.head(encode(model.encoder, batch, batch.rows))
        with torch.no_grad():
            for slow, quick in zip(
                self.slow.parameters(), [*model.encoder.parameters(), *self.head.parameters()], strict=True
            ):
                slow.lerp_(quick, 1 - self.options.momentum)
            keys = self.slow[1](encode(self.slow[0], batch, batch.rows, afresh=True))
        loss = vince_loss(queries, keys, self.queue, self.temperature)
        self.queue.copy_(torch.cat([keys[:, 0].to(self.queue), self.queue])[: len(self.queue)])
        return {"vince": loss}
