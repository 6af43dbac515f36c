"""Images that are not yet a buffer. The run keeps them as one, in short episodes that stand for no time."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from cswm_data.episode import BufferInfo, Episode
from cswm_data.framing import Framer, Wanted
from cswm_data.image_folders import image_files
from cswm_data.importers import pictures, videos
from cswm_data.importers.config import ImportConfig
from cswm_data.importers.source import NO_ACTIONS
from cswm_data.writer import write_buffer
from cswm_envs.errors import InputError
from cswm_envs.mnist import load_digits
from cswm_envs.resize import Pixels
from cswm_rl.similarity.config import SimilarityConfig

FEWEST_IMAGES = 20
GROUP = 4  # Images in an episode, which is the unit that is held out.
SMALLEST_SIDE, LARGEST_SIDE = 16, 64


def is_video(path: Path) -> bool:
    return path.is_file() and videos.recognises(path)


def _episodes(frames: Iterator[NDArray[np.uint8]]) -> Iterator[Episode]:
    group = list(islice(frames, GROUP))
    while group:
        following = list(islice(frames, GROUP))
        if len(following) == 1:  # One frame is no episode.
            group, following = group + following, []
        never = np.zeros(len(group) - 1, bool)
        yield Episode(np.array(group), None, never.astype(np.float32), never, np.arange(len(never)) == len(never) - 1)
        group = following


def _pictures(file: Path, name: str) -> Iterable[tuple[str, Pixels]]:
    if not pictures.is_animated(file):
        return [(name, pictures.read_picture(file))]
    frames = enumerate(pictures.read_animation(file))
    return ((f"{name}, frame {number}", pictures.as_levels(values, file)) for number, values in frames)


def _named_images(config: SimilarityConfig) -> tuple[Iterable[tuple[str, Pixels]], bool | None]:
    """With whether all are grey, if that is known."""
    if not config.data:
        digits, _ = load_digits(config.digits)
        return ((f"digit {number}", digit[..., None]) for number, digit in enumerate(digits)), True
    if config.data.is_dir():
        files = image_files(config.data)
        named = (pair for file in files for pair in _pictures(file, file.relative_to(config.data).as_posix()))
        return named, all(map(pictures.is_grey, files))
    source = videos.read(config.data, ImportConfig(config.data, every_frame=True))
    images = chain.from_iterable(clip.images for clip in source.clips)
    return ((f"frame {number}", image) for number, image in enumerate(images)), source.grey


def write_images(config: SimilarityConfig, path: Path) -> list[str]:
    """Stores the images in order, and returns their names."""
    named, grey = _named_images(config)
    first = list(islice(named := iter(named), FEWEST_IMAGES))
    if len(first) < FEWEST_IMAGES:
        raise InputError(
            f"{config.data or config.digits} has {len(first)} images, and {FEWEST_IMAGES} or more are needed."
        )
    shape = first[0][1].shape
    height, width = (max(SMALLEST_SIDE, round(side * min(1, LARGEST_SIDE / max(shape[:2])))) for side in shape[:2])
    framer, names = Framer(first[0][1], Wanted(config.size or (height, width), None, grey), first[0][0]), []

    def frames() -> Iterator[NDArray[np.uint8]]:
        for name, image in tqdm(chain(first, named), desc="Reading", unit=" images", mininterval=1, delay=1):
            names.append(name)
            yield framer(image, name)

    write_buffer(
        path, BufferInfo(framer.spec, NO_ACTIONS, origin={"source": "images in no order"}), _episodes(frames())
    )
    return names
