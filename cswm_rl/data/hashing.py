"""64-bit identities for things made of parts. Arithmetic wraps around."""

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.uint64]


def scramble(values: Ids) -> Ids:
    """A one-to-one mix of the bits (SplitMix64's finaliser). Runs store its results, so it must not change."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def odd_weights(count: int, family: int = 0) -> Ids:
    return scramble(np.arange(count, dtype=np.uint64) + np.uint64(family << 32)) | np.uint64(1)


def combine(parts: Ids, axis: int = -1) -> Ids:
    """One identity for each ordered sequence along ``axis``."""
    return np.asarray(np.moveaxis(parts, axis, -1) @ odd_weights(parts.shape[axis]))
