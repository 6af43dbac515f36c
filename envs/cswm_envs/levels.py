"""Turning a source's numbers into levels from 0 to 255."""

from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cswm_envs.errors import InputError

ROUNDING = 1e-3  # Of the range: less than half a level.
DARK_LEVELS = 32  # What stays below this level is a code or a measurement, and not a picture.


@dataclass(frozen=True)
class PixelScale:
    black: float
    white: float

    def __post_init__(self) -> None:
        if not (isfinite(self.white - self.black) and self.black < self.white):
            raise InputError(f"--pixel-range takes black and then a greater white, not {self.black:g} {self.white:g}.")

    def fits(self, lowest: float, highest: float) -> bool:
        margin = ROUNDING * (self.white - self.black)
        return self.black - margin <= lowest and highest <= self.white + margin

    def __call__(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        if values.dtype == np.uint8 and (self.black, self.white) == (0, 255):
            return values
        levels = (values.astype(np.result_type(values, np.float32)) - self.black) * (255 / (self.white - self.black))
        return np.asarray(np.rint(levels, out=levels), np.uint8)

    def checked(self, values: NDArray[Any], source: object) -> NDArray[np.uint8]:
        """For values that no earlier pass has seen."""
        if not (values.dtype == np.uint8 and self.fits(0, 255)) and not self.fits(values.min(), values.max()):
            raise unknown_range(source, values.min(), values.max(), f"do not fit {self.black:g} to {self.white:g}")
        return self(values)

    def __str__(self) -> str:
        return f"pixels from {self.black:g} to {self.white:g}"


def unknown_range(source: object, lowest: float, highest: float, problem: str) -> InputError:
    return InputError(
        f"{source} has pixels from {lowest:g} to {highest:g}, which {problem}. "
        "Give the values of black and white with --pixel-range."
    )


class Extent:
    """The range of the images seen so far."""

    def __init__(self) -> None:
        self.lowest, self.highest, self._patterned = np.inf, -np.inf, False

    def see(self, images: NDArray[Any]) -> None:
        rows = images.reshape(len(images), -1)
        lows, highs = rows.min(axis=1), rows.max(axis=1)
        self.lowest, self.highest = np.minimum(self.lowest, float(lows.min())), max(self.highest, float(highs.max()))
        self._patterned |= bool((lows < highs).any())

    def is_lit(self, scale: PixelScale) -> bool:
        return self.highest >= scale.white * DARK_LEVELS / 255

    def is_hidden(self, scale: PixelScale) -> bool:
        """Whether the images show something that this scale would make nearly black."""
        return self._patterned and not self.is_lit(scale)

    def require_visible(self, scale: PixelScale, source: object) -> None:
        if self.is_hidden(scale):
            raise unknown_range(source, self.lowest, self.highest, f"would be nearly black if white is {scale.white:g}")
