"""Folders of frames, of folders of frames, of videos or of arrays."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from fnmatch import fnmatch
from itertools import pairwise
from pathlib import Path

from natsort import natsorted

from cswm_data.image_folders import visible_files
from cswm_data.importers import arrays, pictures, videos
from cswm_data.importers.config import ImportConfig
from cswm_data.importers.source import Clip, Source
from cswm_envs.errors import InputError

log = logging.getLogger(__name__)

SHOWN_NAMES = 5
FEWEST_SURE_FRAMES = 8


def recognises(path: Path) -> bool:
    return path.is_dir()


def _some(names: Iterable[object]) -> str:
    listed = list(map(str, names))
    return ", ".join(listed[:SHOWN_NAMES]) + f" and {len(listed) - SHOWN_NAMES} more" * (len(listed) > SHOWN_NAMES)


def _grouped(paths: Iterable[Path], key: Callable[[Path], object]) -> list[list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    return list(groups.values())


def _numbers(path: Path) -> tuple[float, ...]:
    return tuple(map(float, re.findall(r"\d+(?:\.\d+)?", path.stem)))


def _sequences(files: list[Path]) -> list[list[Path]]:
    """The videos among one folder's images. A name that follows no other's pattern is a stray."""
    patterns = _grouped(files, lambda path: re.sub(r"\d+(\.\d+)?", "#", path.stem.casefold()))
    series = [pattern for pattern in patterns if len(pattern) > 1 and _numbers(pattern[0])]
    if not series:
        return [files] if len(files) > 1 and not any(map(_numbers, files)) else []
    frames = sorted(series[0], key=_numbers)
    twins = [path for pair in pairwise(frames) if _numbers(pair[0]) == _numbers(pair[1]) for path in pair]
    if len(series) > 1 or twins:
        names = _some(path.name for path in twins or [each[0] for each in series])
        raise InputError(f"{files[0].parent} has more than one series of frames ({names}). Choose one with --glob.")
    # In names such as ep1_frame2, the last number starts again with each episode.
    runs = _grouped(frames, lambda path: _numbers(path)[:-1])
    if len({_numbers(run[0])[-1] for run in runs}) > 1 or len(runs) == len(frames):
        return [frames]
    for run in runs:
        if len({round(_numbers(b)[-1] - _numbers(a)[-1], 6) for a, b in pairwise(run)}) > 1:
            log.info("The frames from %s on are unevenly numbered, so some may be missing.", run[0])
    return runs


def _read_frames(sequences: list[list[Path]]) -> Source:
    grey = [pictures.is_grey(path) for sequence in sequences for path in sequence]
    clips = (Clip(f"the series from {paths[0]}", map(pictures.read_picture, paths)) for paths in sequences)
    return Source(f"{len(grey)} image files in {len(sequences)} series", clips, grey=all(grey))


def read(path: Path, config: ImportConfig) -> Source:
    files = [file for file in visible_files(path) if fnmatch(file.name.lower(), (config.glob or "*").lower())]
    images = [file for file in files if file.suffix.lower() in pictures.SUFFIXES]
    animated = {file for file in images if file.suffix.lower() in (".gif", ".apng") and pictures.is_animated(file)}
    by_folder = _grouped((file for file in images if file not in animated), lambda file: file.parent)
    sequences = [sequence for folder in by_folder for sequence in _sequences(folder)]
    if any(_numbers(sequence[0]) for sequence in sequences):
        sequences = [sequence for sequence in sequences if _numbers(sequence[0])]
    frames = [file for sequence in sequences for file in sequence]
    films = [file for file in files if file in animated or file.suffix.lower() in videos.SUFFIXES]
    saved = [file for file in files if file.suffix.lower() in arrays.SUFFIXES]

    most, rival, _ = sorted((frames, films, saved), key=len, reverse=True)
    if not most:
        raise InputError(f"{path} holds no videos, no arrays and no series of two or more images.")
    # A preview or an array of labels often lies beside a long series of frames.
    if rival and not (most is frames and len(rival) <= len(sequences) + 1 and len(frames) >= FEWEST_SURE_FRAMES):
        raise InputError(f"{path} mixes kinds of data, such as {most[0].name} and {rival[0].name}. Choose with --glob.")
    if others := natsorted(set(files) - set(most)):
        log.info("Leaving out %s.", _some(file.relative_to(path) for file in others))
    return _read_frames(sequences) if most is frames else (videos if most is films else arrays).read_all(most, config)
