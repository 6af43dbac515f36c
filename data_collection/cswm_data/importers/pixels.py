"""Working out, from a whole source, which values mean black and white."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cswm_data.limits import require_fits_memory
from cswm_envs.errors import InputError
from cswm_envs.resize import Pixels

BLOCK_NUMBERS = 2**22
ROUNDING = 1e-3  # Of the range: less than half a level.
DIMMEST_WHITE = 4  # Data that peaks below this, and not at 1 as floats, could be on either scale.


def blocks(array: Any, source: object) -> Iterator[NDArray[Any]]:
    """Runs of rows of an array or an HDF5 dataset, small enough for memory."""
    require_fits_memory(array.shape[1:], array.dtype.itemsize, source)
    rows = max(1, BLOCK_NUMBERS // max(1, prod(array.shape[1:])))
    return (np.asarray(array[start : start + rows]) for start in range(0, len(array), rows))


@dataclass(frozen=True)
class PixelScale:
    black: float
    white: float

    def __call__(self, values: NDArray[Any]) -> Pixels:
        if values.dtype == np.uint8 and (self.black, self.white) == (0, 255):
            return values
        levels = (values.astype(np.float32) - self.black) * (255 / (self.white - self.black))
        return np.asarray(np.rint(levels, out=levels), np.uint8)

    def __str__(self) -> str:
        return f"pixels from {self.black:g} to {self.white:g}"


def find_scale(parts: Iterable[NDArray[Any]], chosen: tuple[float, float] | None, source: object) -> PixelScale:
    """Looks at every value that could matter, since a dark opening says nothing of the rest."""
    lowest, highest, whole = np.inf, -np.inf, False
    for part in parts:
        if part.dtype.kind not in "biuf" or not part.size:
            raise InputError(f"{source} holds {part.dtype} {list(part.shape)}, which is not pixels.")
        low, high, whole = float(part.min()), float(part.max()), part.dtype.kind in "iu"
        if not np.isfinite([low, high]).all():
            raise InputError(f"{source} has pixels that are NaN or infinite. Replace them.")
        lowest, highest = min(lowest, low), max(highest, high)
        if part.dtype == np.uint8 and highest > 1 and not chosen:
            break
    unit = highest <= 1 + ROUNDING
    black, white = chosen or (0, 1 if unit else 255)
    margin = ROUNDING * (white - black)
    unclear = not chosen and (highest == 1 if whole else not unit and highest < DIMMEST_WHITE)
    if unclear or margin <= 0 or lowest < black - margin or highest > white + margin:
        raise InputError(
            f"{source} has pixels from {lowest:g} to {highest:g}, which "
            f"{'could be on the scale of 0 to 1 or of 0 to 255' if unclear else f'do not fit {black:g} to {white:g}'}. "
            "Give the values of black and white, as in --pixel-range 0 1."
        )
    return PixelScale(black, white)
