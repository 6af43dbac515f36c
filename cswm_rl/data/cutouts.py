"""Things cut out of frames: connected regions that differ from the background."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

LEAST_DIFFERENCE = 24  # Levels, in some channel.
GAP = 3  # Pixels this near to each other are of one thing.
WHOLE_THING = 0.7  # Of a cut-out's side. A larger region is probably several things that touch.
LEAST_WHOLE_SHARE = 0.25


def cut_out(
    frames: NDArray[np.uint8], background: NDArray[np.uint8], side: int, rng: np.random.Generator
) -> NDArray[np.int16]:
    """``[M, C, side, side]`` differences from the background, about a random changed pixel of each frame.

    If enough of those regions are small enough to be one thing, only they are kept.
    """
    cutouts, whole = np.zeros((len(frames), len(background), side, side), np.int16), np.zeros(len(frames), bool)
    for number, frame in enumerate(frames):
        difference = frame.astype(np.int16) - background
        changed = np.abs(difference).max(axis=0) > LEAST_DIFFERENCE
        if not len(places := np.argwhere(changed)):
            continue
        regions, _ = ndimage.label(ndimage.maximum_filter(changed, GAP))
        centre = places[rng.integers(len(places))]
        region = regions == regions[tuple(centre)]
        inside = places[region[changed]]
        whole[number] = np.ptp(inside, axis=0).max() < WHOLE_THING * side
        corner = ((inside.min(axis=0) + inside.max(axis=0) + 1) // 2 if whole[number] else centre) - side // 2
        (top, left), (up, back) = corner.clip(min=0), (-corner).clip(min=0)
        piece = (difference * region)[:, top : corner[0] + side, left : corner[1] + side]
        cutouts[number, :, up : up + piece.shape[1], back : back + piece.shape[2]] = piece
    return cutouts[whole] if whole.mean() >= LEAST_WHOLE_SHARE else cutouts
