"""Images that are neither grey nor RGB."""

from typing import Any

from numpy.typing import NDArray

from cswm_envs.errors import InputError
from cswm_envs.resize import Pixels
from cswm_envs.spec import Planes

CHANNEL_COUNTS = (1, 3, 4)


def channels_last(image: NDArray[Any]) -> NDArray[Any]:
    """``[H, W, C]``, from that, ``[C, H, W]`` or ``[H, W]``."""
    if image.ndim < 3:
        return image[..., None]
    first, _, last = image.shape
    comes_first = last not in CHANNEL_COUNTS and (first in CHANNEL_COUNTS or first < last)
    return image.transpose(1, 2, 0) if comes_first else image


def chosen_planes(image: Pixels, planes: Planes | None, source: object) -> Pixels:
    """Of ``[H, W, C]``. Unasked, a fourth plane is dropped only while it is opaque alpha, which says nothing."""
    count = image.shape[2]
    if planes in ("first", "last"):
        return image[..., :1] if planes == "first" else image[..., -1:]
    if planes == "all" or count in (1, 3):
        return image
    if count == 4 and (planes == "rgb" or image[..., 3].min() == 255):
        return image[..., :3]
    raise InputError(
        f"{source} has images of {count} planes, which are not grey, RGB or opaque RGBA. Give --planes all to keep "
        "each, --planes last or first for the newest of a stack of frames, or --planes rgb to drop a fourth."
    )
