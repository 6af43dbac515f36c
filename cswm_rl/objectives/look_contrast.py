"""The terms that train look slots. Motion alone tells states apart, so ranking would keep little of appearance."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.data.augmentation import WARP_DRAWS, warp
from cswm_rl.data.batches import Batch
from cswm_rl.data.cutouts import cut_out
from cswm_rl.models.encoders.looks import KeypointsAndLooks
from cswm_rl.objectives.objective import Task
from cswm_rl.objectives.simclr import projection_head, simclr_loss
from cswm_rl.runtime import ranks

MOST_FRAMES, BLOCK_FRAMES = 30_000, 2000
SIDE, THINGS = 32, 96
TEMPERATURE = 0.5
SORTINGS, KINDS = 4, 20
LOWEST_EDGE, EDGE_RANGE, EDGE_SOFTNESS = -0.05, 0.5, 0.4  # As shares of a thing's strongest pixel.


def _restroked(things: Tensor, draws: Tensor) -> Tensor:
    """Thickens or thins ``[N, C, H, W]`` differences, by blurring them and cutting at a drawn level."""
    padded = F.pad(things, [1] * 4)
    blurred = things + padded[..., :-2, 1:-1] + padded[..., 2:, 1:-1] + padded[..., 1:-1, :-2] + padded[..., 1:-1, 2:]
    strength = blurred.abs().amax(dim=1, keepdim=True) + 1e-3
    peak, edge = (
        things.abs().amax(dim=(1, 2, 3), keepdim=True) + 1e-3,
        LOWEST_EDGE + EDGE_RANGE * draws.view(-1, 1, 1, 1),
    )
    return blurred / strength * peak * ((strength / (5 * peak) - edge) / EDGE_SOFTNESS).clamp(0, 1)


def shared_information(odds: Tensor) -> Tensor:
    """The mutual information between two views' kinds (Ji et al., 2019), for ``[N, 2, sortings, kinds]``."""
    joint = torch.einsum("nsi,nsj->sij", odds[:, 0], odds[:, 1]) / len(odds)
    joint = (joint + joint.mT) / 2 + 1e-6
    alone = joint.sum(dim=2, keepdim=True).log()
    return (joint * (joint.log() - alone - alone.mT)).sum() / len(joint)


class LookContrast(nn.Module):
    """Two changed views of a thing that was cut out of a frame must pick each other, and be sorted into one kind."""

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
        self.sorting = nn.Parameter(0.1 * torch.randn(spec.looks * spec.embedding_dim, SORTINGS * KINDS))

    def forward(self, encoder: KeypointsAndLooks, batch: Batch) -> dict[str, Tensor]:
        chosen = torch.randint(len(self.cutouts), (THINGS, 1), generator=batch.generator, device=self.cutouts.device)
        things = self.cutouts[ranks.share(chosen).expand(-1, 2)].flatten(0, 1).float()
        draws = ranks.share(batch.uniform(THINGS, 2, 1 + WARP_DRAWS)).flatten(0, 1)
        slots = ranks.join(
            encoder.looks(_restroked(warp(things, draws[:, 1:]), draws[:, 0])).unflatten(0, (-1, 2)), THINGS
        )
        contrast = simclr_loss(self.head(slots), TEMPERATURE)
        with torch.autocast(slots.device.type, enabled=False):
            odds = (slots.flatten(2) @ self.sorting).unflatten(2, (SORTINGS, KINDS)).softmax(dim=3)
            return {
                "look_contrast": contrast,
                "look_kinds": math.log(KINDS) - shared_information(odds),
            }
