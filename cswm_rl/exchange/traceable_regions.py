"""``find_regions`` in PyTorch's own operations, for exported programs, which can call nothing else."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cswm_rl.models.objects.layout import pick
from cswm_rl.models.objects.regions import COLOURS
from cswm_rl.models.objects.scenery import REACH


def _roots(frames: Tensor, shown: Tensor, reaches: Tensor) -> Tensor:
    """For each pixel, the number of the first in its region."""
    offsets = (torch.ones_like(reaches[0, : 2 * REACH + 1]).cumsum(0) - 1 - REACH).abs()

    def around(values: Tensor) -> list[Tensor]:
        """For each row within reach, ``[N, H, W, columns within reach]``."""
        windows = F.pad(values, (REACH,) * 4).unfold(2, len(offsets), 1)
        return [windows[:, row : row + frames.shape[1]] for row in range(len(offsets))]

    joined = [
        shown[..., None]
        & also
        & (reaches.flatten()[frames[..., None] * COLOURS + other] >= offsets.clamp(min=abs(row - REACH)))
        for row, (other, also) in enumerate(zip(around(frames), around(shown), strict=True))
    ]

    def spread(earlier: Tensor, roots: Tensor) -> tuple[Tensor, Tensor]:
        least = roots
        for join, other in zip(joined, around(roots), strict=True):
            least = other.where(join, least[..., None]).amin(dim=3).minimum(least)
        return roots.clone(), least.flatten(1).gather(1, least.flatten(1).long()).view_as(roots)

    own = torch.ones_like(frames).flatten(1).cumsum(1, dtype=torch.int32).view_as(frames) - 1
    roots: Tensor = torch.while_loop(lambda earlier, later: (earlier != later).any(), spread, (own - 1, own))[1]
    return roots.flatten(1).long()


def dense_regions(
    frames: Tensor, colours: Tensor, background: Tensor, scenery: Tensor, reaches: Tensor, most: int
) -> Tensor:
    (height, width), frames = background.shape, frames.int()
    y, x = (each.cumsum(axis) - 1 for axis, each in enumerate([torch.ones_like(background, dtype=torch.int64)] * 2))
    shown = (frames != background) & (scenery[frames, y, x // 8] // 2 ** (x % 8) % 2 == 0)
    roots = _roots(frames, shown, reaches)

    def gathered(values: Tensor, how: str = "sum") -> Tensor:
        return torch.zeros_like(roots).scatter_reduce(1, roots, (values * shown).flatten(1), how, include_self=False)

    left, top, right, bottom = (
        gathered(x, "amin"),
        gathered(y, "amin"),
        gathered(x + 1, "amax"),
        gathered(y + 1, "amax"),
    )
    sums = [gathered(each) for each in (torch.ones_like(x), x, y, x * y, *colours[frames].long().unbind(3))]
    area = sums[0] * ((2 * (right - left) <= width) & (2 * (bottom - top) <= height))
    table = torch.stack([left, top, right, bottom, *sums], dim=2) * (area > 0)[..., None]
    return pick(table, area.argsort(dim=1, descending=True, stable=True)[:, :most])
