"""The form in which repeated pixels pass from the data to a model, to be computed once."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

PATCH_GROUP = 64  # Convolutions are fastest on a multiple of this many patches.


class PatchGrid(NamedTuple):
    """The square patches of a zero-padded image, on each of which one cell of an extractor's output depends."""

    size: int
    stride: int
    padding: int
    by_cell: bool = False
    """Whether equal pixels at different cells are different patches."""

    def cells(self, side: int) -> int:
        return (side + 2 * self.padding - self.size) // self.stride + 1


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
