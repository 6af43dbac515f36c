"""Frames with one byte a pixel: the number of its colour in a palette."""

from functools import lru_cache
from itertools import product

import numpy as np
from numba import njit
from numpy.typing import NDArray

BITS = 5
"""Of each channel. Colours that agree in these count as one. Stored runs depend on it."""
SHIFT, CODES = 8 - BITS, 2 ** (3 * BITS)
SPARE_COLOURS = np.array(list(product((0, 64, 128, 192, 255), repeat=3)), np.uint8)
"""For what the data never showed, which would otherwise pass for one of its colours."""
MOST_COLOURS = 256 - len(SPARE_COLOURS)


def colours_of(palette: str) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray.fromhex(palette), np.uint8).reshape(-1, 3)


def _codes(colours: NDArray[np.uint8]) -> NDArray[np.int64]:
    return np.asarray((colours >> SHIFT) @ (1 << BITS * np.arange(2, -1, -1)))


def outline_colours(frames: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """``[M, 3]``: wherever a colour begins in ``[N, 1 or 3, H, W]`` frames, so small things count as large ones do."""
    pixels = np.moveaxis(np.broadcast_to(frames, (len(frames), 3, *frames.shape[2:])), 1, -1)
    edges = np.ones(pixels.shape[:3], bool)
    edges[..., 1:] = (frames[..., 1:] != frames[..., :-1]).any(axis=1)
    return np.asarray(pixels[edges])


def learn_palette(frames: NDArray[np.uint8]) -> str:
    """The commonest colours of ``[N, 1 or 3, H, W]`` frames and the spare ones, from dark to light."""
    _, firsts, counts = np.unique(_codes(seen := outline_colours(frames)), return_index=True, return_counts=True)
    common = seen[firsts[np.argsort(-counts, kind="stable")[:MOST_COLOURS]]]
    colours = np.concatenate([common, SPARE_COLOURS[~np.isin(_codes(SPARE_COLOURS), _codes(common))]])
    return colours[np.argsort(colours @ (299, 587, 114), kind="stable")].tobytes().hex()


@lru_cache(maxsize=8)
def nearest_colours(palette: str) -> NDArray[np.uint8]:
    """For each code of a colour, its number in the palette."""
    levels = (colours_of(palette) >> SHIFT).astype(np.int16)
    red, green, blue = (np.arange(2**BITS, dtype=np.int16)[:, None] - levels.T[:, None]) ** 2
    return np.asarray((red[:, None, None] + green[:, None] + blue).argmin(axis=3).astype(np.uint8).ravel())


@njit(cache=True, nogil=True)
def look_up(frames: NDArray[np.uint8], table: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """``[N, 1 or 3, H, W]`` frames as ``[N, 1, H, W]`` numbers."""
    count, channels, height, width = frames.shape
    numbers, codes = np.empty((count, 1, height, width), np.uint8), np.empty(width, np.uint16)
    for n in range(count):
        for y in range(height):
            red, green, blue, row = frames[n, 0, y], frames[n, channels // 2, y], frames[n, -1, y], numbers[n, 0, y]
            for x in range(width):
                codes[x] = red[x] >> SHIFT << 2 * BITS | green[x] >> SHIFT << BITS | blue[x] >> SHIFT
            for x in range(width):
                row[x] = table[codes[x]]
    return numbers


def numbered(frames: NDArray[np.uint8], palette: str) -> NDArray[np.uint8]:
    return look_up(np.ascontiguousarray(frames), nearest_colours(palette))
