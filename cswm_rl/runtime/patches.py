"""The form in which repeated pixels pass from the data to a model, to be computed once."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

PATCH_GROUP = 64  # Convolutions are fastest on a multiple of this many patches.
FEWEST_OBSERVATIONS, MOST_FOREGROUND = 6, 0.4  # Past either, gathering patches costs more than it saves.


class PatchGrid(NamedTuple):
    """The square patches of a zero-padded image, on each of which one cell of an extractor's output depends."""

    size: int
    stride: int
    padding: int
    by_cell: bool = False
    """Whether equal pixels at different cells are different patches."""

    def cells(self, side: int) -> int:
        return (side + 2 * self.padding - self.size) // self.stride + 1

    def cut(self, images: Tensor) -> Tensor:
        """``[N, C, H, W]`` as ``[N, rows, columns, C, size, size]``."""
        padded = F.pad(images, [self.padding] * 4)
        return padded.unfold(2, self.size, self.stride).unfold(3, self.size, self.stride).movedim(1, 3)


@dataclass(frozen=True)
class SharedPatches:
    """N observations, as U distinct ones that are made of P distinct patches."""

    pixels: Tensor
    """uint8 [P, C, size, size]."""
    cell: Tensor
    """[P]: a cell at which each patch occurs, counted row by row."""
    counts: Tensor
    """[P]: how often each patch occurs in the N observations."""
    layout: Tensor
    """[U, cells]: the patch at each cell."""
    order: Tensor
    """[N]: which distinct observation each one is."""


Observations = Tensor | SharedPatches
"""Either uint8 [N, C, H, W], or the same with repeats taken out."""


def share_background(pixels: Tensor, background: Tensor, grid: PatchGrid) -> Observations:
    """Patches that show only the background become one for each cell, if there are enough of them."""
    # A recorded graph would keep one batch's choice of patches.
    recorded = torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]
    if recorded or not pixels.is_cpu or pixels.dtype != torch.uint8 or len(pixels) < FEWEST_OBSERVATIONS:
        return pixels
    differences = (pixels ^ background).amax(dim=1, keepdim=True).float()
    foreground = F.max_pool2d(differences, grid.size, grid.stride, grid.padding)[:, 0] > 0
    cells = torch.arange(foreground[0].numel()).expand(len(pixels), -1)
    own_cells = cells[shown := foreground.flatten(1)]
    if len(own_cells) + cells.shape[1] > MOST_FOREGROUND * cells.numel():
        return pixels
    layout = cells.masked_scatter(shown, cells.shape[1] + torch.arange(len(own_cells)))
    own = torch.from_numpy(grid.cut(pixels).numpy()[foreground.numpy()])  # NumPy gathers three times as fast.
    patches = torch.cat([grid.cut(background[None]).flatten(0, 2), own])
    counts = layout.flatten().bincount(minlength=len(patches))
    return SharedPatches(patches, torch.cat([cells[0], own_cells]), counts, layout, torch.arange(len(pixels)))
