"""Image files, still or animated, read by Pillow."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence

from cswm_data.hdf5 import damaged
from cswm_data.importers.pixels import BYTES, WORDS
from cswm_data.limits import MOST_SOURCE_SIDE, require_at_most
from cswm_envs.errors import InputError
from cswm_envs.resize import Pixels

SUFFIXES = (".png", ".apng", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF", "PPM")  # Pillow hands some others to outside programs.
GREY_MODES = ("1", "L", "LA", "F", "I", "I;16", "I;16B", "I;16L")
ANIMATED_SUFFIXES = (".png", ".apng", ".gif", ".webp", ".tif", ".tiff")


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


def _has_frames(picture: Image.Image) -> bool:
    return picture.format != "MPO" and bool(getattr(picture, "is_animated", False))


def is_animated(path: Path) -> bool:
    if path.suffix.lower() not in ANIMATED_SUFFIXES:
        return False
    with _opened(path) as picture:
        return _has_frames(picture)


def _values(picture: Image.Image, keep_alpha: bool) -> NDArray[Any]:
    sixteen_bits = picture.mode.startswith("I;16") or (picture.mode, picture.format) == ("I", "PPM")
    picture = ImageOps.exif_transpose(picture)
    if picture.mode[0] in "IF":  # Pillow's own conversion clips at 255.
        return np.asarray(picture, np.uint16 if sixteen_bits else None)[..., None]
    grey = picture.mode in GREY_MODES
    if not picture.has_transparency_data:
        return np.atleast_3d(np.asarray(picture.convert("L" if grey else "RGB")))
    image = np.asarray(picture.convert("LA" if grey else "RGBA"))
    if keep_alpha:
        return image
    colours, alpha = image[..., :-1], image[..., -1:]
    if not colours.any() and alpha.min() < alpha.max():  # Black on nothing is all in the alpha, and is shown on white.
        return np.repeat(255 - alpha, colours.shape[2], axis=2)
    return colours


def read_values(path: Path, keep_alpha: bool = False) -> NDArray[Any]:
    """``[H, W, C]``, in the file's own numbers."""
    with _opened(path) as picture:
        if _has_frames(picture):
            raise InputError(f"{path} is an animation, and one image is needed. Save a frame of it, or move it away.")
        return _values(picture, keep_alpha)


def as_levels(values: NDArray[Any], path: Path) -> Pixels:
    """For an image that stands alone, so that only its type tells its range."""
    if values.dtype.kind == "f":
        raise InputError(f"{path} has float pixels of no stated range. Save it with 8 or 16 bits.")
    return (WORDS if values.dtype == np.uint16 else BYTES).checked(values, path)


def read_picture(path: Path) -> Pixels:
    return as_levels(read_values(path), path)


def _frames(picture: Image.Image) -> Iterator[Image.Image]:
    poster = bool(picture.info.get("default_image"))  # What an APNG shows to programs that cannot animate.
    return islice(ImageSequence.Iterator(picture), int(poster), None)


def read_animation(path: Path, keep_alpha: bool = False) -> Iterator[NDArray[Any]]:
    with _opened(path) as picture:
        for frame in _frames(picture):
            yield _values(frame, keep_alpha)


def frame_durations(path: Path) -> list[float]:
    """In seconds, or zero if the file does not say."""
    with _opened(path) as picture:
        durations = []
        for frame in _frames(picture):
            if picture.format == "WEBP":  # Pillow knows the duration only once it has decoded the frame.
                frame.load()
            durations.append(frame.info.get("duration", 0) / 1000)
        return durations
