"""The term that trains look slots. Motion alone tells states apart, so ranking would keep little of appearance."""

import numpy as np
import torch
from torch import Tensor, nn

from cswm_rl import ranks
from cswm_rl.data.augmentation import WARP_DRAWS, warp
from cswm_rl.data.batches import Batch
from cswm_rl.data.cutouts import cut_out
from cswm_rl.models.look_encoder import KeypointsAndLooks
from cswm_rl.objectives.objective import Task
from cswm_rl.objectives.simclr import projection_head, simclr_loss

MOST_FRAMES, BLOCK_FRAMES = 30_000, 2000
SIDE = 32
THINGS = 96
TEMPERATURE = 0.3


class LookContrast(nn.Module):
    """Two warped views of a thing that was cut out of a frame must pick each other."""

    cutouts: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        spec, encoder, rng = task.model.spec, task.model.encoder, np.random.default_rng([task.seed, 3])
        assert isinstance(encoder, KeypointsAndLooks)
        background = encoder.background[: task.data.frames.shape[1]].numpy()
        rows = np.sort(rng.permutation(task.rows)[:MOST_FRAMES])
        blocks = np.array_split(rows, 1 + len(rows) // BLOCK_FRAMES)
        found = np.concatenate([cut_out(task.data.frames[block], background, SIDE, rng) for block in blocks])
        self.register_buffer("cutouts", torch.from_numpy(found), persistent=False)
        self.head = projection_head(spec.looks * spec.embedding_dim)

    def forward(self, encoder: KeypointsAndLooks, batch: Batch) -> Tensor:
        chosen = torch.randint(len(self.cutouts), (THINGS, 1), generator=batch.generator, device=self.cutouts.device)
        things, draws = (
            self.cutouts[ranks.share(chosen).expand(-1, 2)],
            ranks.share(batch.uniform(THINGS, 2, WARP_DRAWS)),
        )
        slots = encoder.looks(warp(things.flatten(0, 1).float(), draws.flatten(0, 1)))
        return simclr_loss(self.head(ranks.join(slots.unflatten(0, (-1, 2)), THINGS)), TEMPERATURE)
