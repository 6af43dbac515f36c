"""Working out, from a whole source, which values mean black and white."""

from collections.abc import Callable, Iterable, Iterator
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cswm_data.importers.config import ImportConfig
from cswm_data.limits import require_fits_memory
from cswm_envs.errors import InputError
from cswm_envs.levels import Extent, PixelScale, unknown_range
from cswm_envs.resize import Pixels

BLOCK_NUMBERS = 2**22
BYTES, UNIT, WORDS = PixelScale(0, 255), PixelScale(0, 1), PixelScale(0, 65_535)


def blocks(array: Any, source: object) -> Iterator[NDArray[Any]]:
    """Runs of rows of an array or an HDF5 dataset, small enough for memory."""
    require_fits_memory(array.shape[1:], array.dtype.itemsize, source)
    rows = max(1, BLOCK_NUMBERS // max(1, prod(array.shape[1:])))
    return (np.asarray(array[start : start + rows]) for start in range(0, len(array), rows))


class ScaleFinder:
    """Looks at every value that could matter, since a dark opening says nothing of the rest.

    In image and video ``files``, 16 bits mean that white is 65,535.
    """

    def __init__(self, chosen: tuple[float, float] | None, source: object, files: bool = False) -> None:
        self._chosen, self._source, self._files = chosen and PixelScale(*chosen), source, files
        self._extent, self._types = Extent(), set[np.dtype[Any]]()

    def see(self, parts: Iterable[NDArray[Any]]) -> "ScaleFinder":
        """Each part is ``[N, ...]`` images."""
        for part in parts:
            if part.dtype.kind not in "biuf" or not part.size:
                raise InputError(f"{self._source} holds {part.dtype} {list(part.shape)}, which is not pixels.")
            self._types.add(part.dtype)
            if self._types == {np.dtype(np.uint8)} and not self._chosen and self._extent.is_lit(BYTES):
                break
            self._extent.see(part)
            if not np.isfinite([self._extent.lowest, self._extent.highest]).all():
                raise InputError(f"{self._source} has pixels that are NaN or infinite. Replace them.")
        return self

    def scale(self) -> PixelScale:
        extent, whole = self._extent, any(dtype.kind in "iu" for dtype in self._types)
        if not self._types:
            return BYTES
        usual = BYTES if whole or not UNIT.fits(0, extent.highest) else UNIT
        scale = self._chosen or (WORDS if self._files and np.dtype(np.uint16) in self._types else usual)
        if not scale.fits(extent.lowest, extent.highest):
            problem = f"do not fit {scale.black:g} to {scale.white:g}"
            raise unknown_range(self._source, extent.lowest, extent.highest, problem)
        if not self._chosen:
            extent.require_visible(scale, self._source)
        return scale


def file_levels(images: Iterable[NDArray[Any]], config: ImportConfig) -> Callable[[NDArray[Any]], Pixels]:
    """Looks through the images of picture or video files, and returns what turns each into levels."""
    scale = ScaleFinder(config.pixel_range, config.source, files=True).see(image[None] for image in images).scale()

    def levels(values: NDArray[Any]) -> Pixels:
        declared = {np.dtype(np.uint8): BYTES, np.dtype(np.uint16): WORDS}.get(values.dtype, scale)
        return (scale if config.pixel_range else declared).checked(values, config.source)

    return levels
