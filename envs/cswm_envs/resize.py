"""The one path from an env's screen to a stored frame: crop, resize, colour."""

from dataclasses import replace
from math import gcd
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cswm_envs.errors import InputError
from cswm_envs.spec import ObservationSpec, Resample

Pixels = NDArray[np.uint8]

ONE_THREAD_PRODUCT = 2**18  # More multiplications than this wake OpenBLAS's threads, which then spin on every core.


def _overlaps(source: int, target: int) -> NDArray[np.int64]:
    """How much of each source pixel lies in each target pixel, for the block that repeats along an axis."""
    blocks = gcd(source, target)
    source, target = source // blocks, target // blocks
    source_start, target_start = np.arange(source) * target, np.arange(target)[:, None] * source
    overlap = np.minimum(source_start + target, target_start + source) - np.maximum(source_start, target_start)
    return np.asarray(overlap.clip(min=0))


class AreaFilter:
    """Exact area averaging, as two small matrix products.

    Pillow's box filter gives each source pixel wholly to one target pixel, which hides small movements.
    The weights are whole numbers, so the sums are exact and every machine gives the same bytes.
    """

    def __init__(self, shape: tuple[int, int, int], size: tuple[int, int]) -> None:
        height, width, channels = shape
        rows, columns = _overlaps(height, size[0]), _overlaps(width, size[1])
        self._area, self._shape = rows.shape[1] * columns.shape[1], (*size, channels)
        self._dtype: Any = np.float32 if self._area * 256 < 2**23 else np.float64
        self._rows = rows.astype(self._dtype)
        self._columns = np.kron(columns.T, np.eye(channels)).astype(self._dtype)

    def narrow(self, rows: Pixels) -> NDArray[Any]:
        products = 1 if rows.size * self._columns.shape[1] <= ONE_THREAD_PRODUCT else len(rows)
        blocks = rows.reshape(products, -1, len(self._columns)).astype(self._dtype)
        return np.asarray(blocks @ self._columns).reshape(len(rows), -1)

    def shorten(self, narrowed: NDArray[Any]) -> Pixels:
        sums = self._rows @ narrowed.reshape(-1, self._rows.shape[1], narrowed.shape[1])
        sums += self._area // 2
        sums /= self._area
        return np.asarray(sums.astype(np.uint8).reshape(self._shape))


class LanczosFilter:
    """Pillow's filter, which the 2019 data used. Pillow also resizes the rows first, so the bytes are the same."""

    def __init__(self, shape: tuple[int, int, int], size: tuple[int, int]) -> None:
        self._size = size

    def narrow(self, rows: Pixels) -> NDArray[Any]:
        return self._resize(rows, len(rows))

    def shorten(self, narrowed: NDArray[Any]) -> Pixels:
        return self._resize(narrowed, self._size[0])

    def _resize(self, image: Pixels, height: int) -> Pixels:
        picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
        return np.atleast_3d(np.asarray(picture.resize((self._size[1], height), Image.Resampling.LANCZOS)))


class Resizer:
    """Resizes a stream of ``[H, W, C]`` images. Most rows of a game's screen stay as they were, and are reused."""

    def __init__(self, shape: tuple[int, int, int], size: tuple[int, int], resample: Resample) -> None:
        self._filter = AreaFilter(shape, size) if resample == "area" else LanczosFilter(shape, size)
        self._latest = np.zeros(shape, np.uint8)
        self._word = np.dtype(f"u{gcd(shape[1] * shape[2], 8)}")
        self._latest_words = self._words(self._latest)
        self._row_starts = np.arange(shape[0]) * (len(self._latest_words) // shape[0])
        self._narrowed = self._filter.narrow(self._latest).copy()

    def __call__(self, image: Pixels) -> Pixels:
        changed = np.logical_or.reduceat(self._words(image) != self._latest_words, self._row_starts).nonzero()[0]
        if len(changed):
            self._latest[changed] = rows = image.take(changed, axis=0)
            self._narrowed[changed] = self._filter.narrow(rows)
        return self._filter.shorten(self._narrowed)

    def _words(self, image: Pixels) -> NDArray[Any]:
        """The bytes as wide integers, which compare faster."""
        return np.frombuffer(np.ascontiguousarray(image), self._word)


class _LayerMaker:
    """Turns ``[H, W, 1 or 3]`` images of one shape into ``[1 or 3, H, W]`` at a spec's size."""

    def __init__(self, screen_shape: tuple[int, ...], spec: ObservationSpec) -> None:
        height, width, channels = screen_shape
        top, bottom, left, right = spec.crop or (0, height, 0, width)
        if not (0 <= top < bottom <= height and 0 <= left < right <= width):
            raise InputError(
                f"The crop {top} {bottom} {left} {right} does not fit the {height}x{width} screen. "
                "Give --crop as top, bottom, left and right."
            )
        self._spec = spec
        self._window = np.s_[top:bottom, left:right]
        shape = (bottom - top, right - left, channels)
        self._resize = None if shape[:2] == spec.size else Resizer(shape, spec.size, spec.resample)

    def __call__(self, screen: Pixels) -> Pixels:
        image = screen[self._window]
        if self._resize:
            image = self._resize(image)
        if self._spec.grey and image.shape[2] == 3:
            image = np.asarray(Image.fromarray(image).convert("L"))[..., None]
        return image.transpose(2, 0, 1)


class FrameMaker:
    """Turns ``[H, W, C]`` screens of one shape into the ``[C, H, W]`` frames of a spec."""

    def __init__(self, screen_shape: tuple[int, ...], spec: ObservationSpec) -> None:
        height, width, channels = self.screen_shape = screen_shape
        self._spec, self._channels = spec, channels // spec.layers
        self._colour_shape = replace(spec, palette=None).frame_shape
        self._layers = [_LayerMaker((height, width, self._channels), spec) for _ in range(spec.layers)]

    def __call__(self, screen: Pixels) -> Pixels:
        if screen.shape != self.screen_shape:
            raise InputError(f"The env's image changed shape, from {self.screen_shape} to {screen.shape}.")
        # Always a copy, because some envs draw every frame into the same array.
        frame = np.empty(self._colour_shape, np.uint8)
        stored = len(frame) // len(self._layers)
        for number, layer in enumerate(self._layers):
            planes = screen[..., number * self._channels : (number + 1) * self._channels]
            frame[number * stored : (number + 1) * stored] = layer(planes)
        return np.asarray(in_palette(frame[None], self._spec.palette)[0])


def in_palette(frames: Pixels, palette: str | None) -> Pixels:
    if not palette:
        return frames
    from cswm_envs.palette import numbered  # Collection should not wait for Numba.

    return numbered(frames, palette)


class FrameReducer:
    """Turns stored ``[N, C, H, W]`` frames into those of a spec that differs in its size or its palette."""

    def __init__(self, stored: ObservationSpec, wanted: ObservationSpec) -> None:
        self._palette = wanted.palette
        shape, resized = (*stored.size, stored.frame_shape[0]), replace(wanted, crop=None, palette=None)
        self._resize = None if stored.size == wanted.size else FrameMaker(shape, resized)

    def __call__(self, frames: Pixels) -> Pixels:
        if self._resize:
            frames = np.array([self._resize(np.stack(list(frame), axis=2)) for frame in frames])
        return in_palette(frames, self._palette)
