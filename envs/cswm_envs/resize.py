"""The one path from an env's screen to a stored frame: crop, resize, colour."""

from math import gcd

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cswm_envs.errors import InputError
from cswm_envs.spec import ObservationSpec


def _overlaps(source: int, target: int) -> NDArray[np.int64]:
    """How much of each source pixel lies in each target pixel, for the block that repeats along an axis."""
    blocks = gcd(source, target)
    source, target = source // blocks, target // blocks
    source_start, target_start = np.arange(source) * target, np.arange(target)[:, None] * source
    overlap = np.minimum(source_start + target, target_start + source) - np.maximum(source_start, target_start)
    return np.asarray(overlap.clip(min=0))


class AreaResize:
    """Exact area averaging of ``[H, W, C]`` images, as two small matrix products.

    Pillow's box filter gives each source pixel wholly to one target pixel, which hides small movements.
    The weights are whole numbers, so the sums are exact and every machine gives the same bytes.
    """

    def __init__(self, shape: tuple[int, int, int], size: tuple[int, int]) -> None:
        height, width, channels = shape
        rows, columns = _overlaps(height, size[0]), _overlaps(width, size[1])
        self._area = rows.shape[1] * columns.shape[1]
        self._dtype = np.float32 if self._area * 256 < 2**23 else np.float64
        self._rows = rows.astype(self._dtype)
        self._columns = np.kron(columns.T, np.eye(channels)).astype(self._dtype)
        self._blocks = (-1, rows.shape[1], width * channels)
        self._shape = (*size, channels)

    def __call__(self, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
        shorter = self._rows @ image.reshape(self._blocks).astype(self._dtype)
        sums = shorter.reshape(-1, len(self._columns)) @ self._columns
        sums += self._area // 2
        sums /= self._area
        return np.asarray(sums.astype(np.uint8).reshape(self._shape))


class FrameMaker:
    """Turns ``[H, W, 1 or 3]`` screens of one shape into the ``[C, H, W]`` frames of a spec."""

    def __init__(self, screen_shape: tuple[int, ...], spec: ObservationSpec) -> None:
        height, width, channels = screen_shape
        top, bottom, left, right = spec.crop or (0, height, 0, width)
        if not (0 <= top < bottom <= height and 0 <= left < right <= width):
            raise InputError(
                f"The crop {top} {bottom} {left} {right} does not fit the {height}x{width} screen. "
                "Give --crop as top, bottom, left and right."
            )
        self._spec, self._screen_shape = spec, screen_shape
        self._window = np.s_[top:bottom, left:right]
        self._average = AreaResize((bottom - top, right - left, channels), spec.size)

    def __call__(self, screen: NDArray[np.uint8]) -> NDArray[np.uint8]:
        if screen.shape != self._screen_shape:
            raise InputError(f"The env's image changed shape, from {self._screen_shape} to {screen.shape}.")
        image = self._resize(screen[self._window])
        if self._spec.grey and image.shape[2] == 3:
            image = np.asarray(Image.fromarray(image).convert("L"))[..., None]
        # Always a copy, because some envs draw every frame into the same array.
        frame = np.empty(self._spec.frame_shape, np.uint8)
        frame[:] = image.transpose(2, 0, 1)
        return frame

    def _resize(self, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
        if image.shape[:2] == self._spec.size:
            return image
        if self._spec.resample == "area":
            return self._average(image)
        picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
        return np.atleast_3d(np.asarray(picture.resize(self._spec.size[::-1], Image.Resampling.LANCZOS)))
