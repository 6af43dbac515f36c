"""Folders of separate images, in no order of time."""

from pathlib import Path

import numpy as np
from natsort import natsorted, ns
from numpy.typing import NDArray

from cswm_data.framing import Framer, Wanted
from cswm_data.importers import pictures
from cswm_envs.errors import InputError
from cswm_envs.resize import in_palette
from cswm_envs.spec import ObservationSpec

ATARI_SCREEN = (210, 160)


def visible_files(folder: Path) -> list[Path]:
    """At any depth, in the order that a file manager shows."""
    files = (file for file in folder.rglob("*") if file.is_file())
    visible = (file for file in files if not any(part.startswith(".") for part in file.relative_to(folder).parts))
    return natsorted(visible, alg=ns.PATH | ns.IGNORECASE)


def image_files(folder: Path) -> list[Path]:
    return [file for file in visible_files(folder) if file.suffix.lower() in pictures.SUFFIXES]


def read_as_frame(path: Path, spec: ObservationSpec, screen: tuple[int, ...] = ATARI_SCREEN) -> NDArray[np.uint8]:
    """A whole image at a spec's size and colour. Only one of the shape ``screen`` is cropped as the spec says."""
    if not path.is_file():
        raise InputError(f"There is no image file at {path}.")
    image = pictures.read_picture(path)
    wanted = Wanted(spec.size, spec.crop if image.shape[:2] == screen else None, spec.grey)
    frames = np.tile(Framer(image, wanted, path)(image, path), (1, spec.layers, 1, 1))
    return np.asarray(in_palette(frames, spec.palette)[0])
