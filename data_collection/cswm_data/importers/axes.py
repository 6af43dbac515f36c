"""Working out which axes of an array are videos (N), time (T), height, width and channels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cswm_envs.errors import InputError
from cswm_envs.planes import CHANNEL_COUNTS
from cswm_envs.spec import MOST_LAYERS, Planes

ORDER = "NTHWC"
MOVING_MNIST = (20, 64, 64)  # The standard file's frames, height and width. It puts time first.
SAMPLED, SAMPLED_SIDE, POOLED_SIDE = 24, 64, 8
CLEAR_ORDER = 0.85  # Time has less than this share of the other axis's disorder.


def _arranged(array: NDArray[Any], axes: str) -> NDArray[Any]:
    missing = [name for name in ORDER if name not in axes]
    return array[(..., *[None] * len(missing))].transpose([[*axes, *missing].index(name) for name in ORDER])


def _disorder(thumbnails: NDArray[Any]) -> float:
    """How much neighbours along axis 1 differ, as a share of how much distant ones do. Near 1 if in no order."""
    length = thumbnails.shape[1]
    if length < 3:
        return 1.0
    near, far = (np.abs(thumbnails[:, gap:] - thumbnails[:, :-gap]).mean() for gap in (1, max(2, length // 2)))
    return float(near / far) if near < far else 1.0


def _leading_axes(array: NDArray[Any], image_axes: str) -> str | None:
    """NT or TN. Videos are in no order, so time is the axis along which neighbours are alike."""
    sample = _arranged(array, "NT" + image_axes)[:SAMPLED, :SAMPLED]
    stride = max(1, max(sample.shape[2:4]) // SAMPLED_SIDE)
    thumbnails = sample[:, :, ::stride, ::stride].astype(np.float32)
    for axis in (2, 3):
        side = thumbnails.shape[axis]
        thumbnails = np.add.reduceat(thumbnails, range(0, side, max(1, side // POOLED_SIDE)), axis)
    second, first = _disorder(thumbnails), _disorder(thumbnails.swapaxes(0, 1))
    if min(first, second) < CLEAR_ORDER * max(first, second):
        return "TN" if first < second else "NT"
    if min(first, second) < CLEAR_ORDER:
        return None
    if (len(array), *sample.shape[2:4]) != MOVING_MNIST or sample.shape[4] != 1:
        return "NT"
    return None if array.shape[1] == len(array) else "TN"


def newest_plane(video: NDArray[Any]) -> Planes | None:
    """Which end of ``[T, H, W, C]`` is the newest frame, if its planes are grey frames that slide along."""
    video = video[:SAMPLED]
    moving = (video[1:] != video[:-1]).any(axis=(1, 2, 3))
    if video.shape[3] in (1, 3) or not moving.any():
        return None
    # A reset may lie among them, so most pairs are enough.
    last, first = (
        (each[1:, ..., :-1] == each[:-1, ..., 1:])[moving].all(axis=(1, 2, 3)).mean() > 0.5
        for each in (video, video[..., ::-1])
    )
    return None if last == first else "last" if last else "first"


def _image_axes(array: NDArray[Any], has_planes: bool) -> str | None:
    first, last = array.shape[-3] in CHANNEL_COUNTS, array.shape[-1] in CHANNEL_COUNTS
    if array.ndim == 3:
        return None if last else "HW"
    if has_planes and array.shape[-3] != array.shape[-1]:
        return "CHW" if array.shape[-3] < array.shape[-1] else "HWC"
    if first == last:
        return "HW" if array.ndim == 4 and not first else None
    if array.ndim == 5 or last:
        return "HWC" if last else "CHW"
    # Three or four grey videos with time first have the shape of one colour video.
    count, opaque = array.shape[1], np.ptp(array[:SAMPLED, -1].astype(np.float32)) == 0
    stacked = count == 4 and newest_plane(np.moveaxis(array, 1, 3))
    unclear = not (opaque or stacked) if count == 4 else count == 3 and (len(array), *array.shape[2:]) == MOVING_MNIST
    return None if unclear else "CHW"


def as_videos(array: NDArray[Any], chosen: str | None, has_planes: bool, source: object) -> tuple[NDArray[Any], str]:
    """A ``[N, T, H, W, C]`` view of the array, and the order that its axes had."""
    axes = chosen and chosen.upper()
    if not axes and (image_axes := _image_axes(array, has_planes)):
        leading = "T" if array.ndim == len(image_axes) + 1 else _leading_axes(array, image_axes)
        axes = leading and leading + image_axes
    if axes and len(axes) == len(set(axes)) == array.ndim and set("THW") <= set(axes) <= set(ORDER):
        videos = _arranged(array, axes)
        if videos.shape[4] <= MOST_LAYERS:
            return videos, axes
    raise InputError(
        f"{source} has the shape {list(array.shape)}, "
        f"{f'which does not fit --axes {chosen}' if chosen else 'which can be read in more than one way'}. "
        "Name its axes with --axes, from N (videos), T (time), H, W and C (channels), as in --axes TNHW. "
        "If one of them holds the planes of an image, give --planes."
    )
