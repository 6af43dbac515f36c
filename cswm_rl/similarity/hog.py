"""Histograms of oriented gradients. Worker processes import this, and so it needs no torch."""

import numpy as np
from numpy.typing import NDArray

CELLS = 7


def hog_of(frames: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Nine orientations in 7x7 cells, normalised in blocks of 2x2."""
    from skimage.feature import hog

    cell = [max(2, side // CELLS) for side in frames.shape[2:]]
    return np.array([hog(frame, pixels_per_cell=cell, cells_per_block=(2, 2), channel_axis=0) for frame in frames], "f")
