"""Image files, still or animated, read by Pillow."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from cswm_data.hdf5 import damaged
from cswm_data.limits import MOST_SOURCE_SIDE, require_at_most
from cswm_envs.errors import InputError
from cswm_envs.resize import Pixels

SUFFIXES = (".png", ".apng", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF", "PPM")  # Pillow hands some others to outside programs.
GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(path, formats=FORMATS)
        with picture:
            require_at_most(max(picture.size), MOST_SOURCE_SIDE, "pixels a side", path)
            yield picture
    except (PermissionError, InputError):
        raise
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, Image.DecompressionBombError) as error:
        raise damaged(path, error) from error


def is_grey(path: Path) -> bool:
    with _opened(path) as picture:
        picture.verify()  # Decoding alone does not test PNG's checksums.
        return picture.mode in GREY_MODES


def is_animated(path: Path) -> bool:
    with _opened(path) as picture:
        return picture.format != "MPO" and bool(getattr(picture, "is_animated", False))


def _pixels(picture: Image.Image, path: Path) -> Pixels:
    picture = ImageOps.exif_transpose(picture)
    if picture.mode == "F":
        raise InputError(f"{path} has float pixels of no stated range. Save the frames with 8 or 16 bits, or as .npy.")
    if picture.mode.startswith("I"):  # Pillow's own conversion clips at 255.
        return np.asarray(np.rint(np.asarray(picture) / 257).clip(0, 255), np.uint8)[..., None]
    return np.atleast_3d(np.asarray(picture.convert("L" if picture.mode in GREY_MODES else "RGBA")))[..., :3]


def read_picture(path: Path) -> Pixels:
    with _opened(path) as picture:
        return _pixels(picture, path)


def read_animation(path: Path) -> Iterator[Pixels]:
    with _opened(path) as picture:
        for frame in ImageSequence.Iterator(picture):
            yield _pixels(frame, path)
