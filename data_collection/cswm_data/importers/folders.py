"""Folders of frames, of folders of frames, of videos or of arrays."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from itertools import pairwise
from pathlib import Path

from natsort import natsorted

from cswm_data.image_folders import visible_files
from cswm_data.importers import arrays, pictures, videos
from cswm_data.importers.config import ImportConfig
from cswm_data.importers.joined import taken_apart
from cswm_data.importers.parallel import CAMERA, parallel_pair
from cswm_data.importers.pixels import file_levels
from cswm_data.importers.source import Clip, Source
from cswm_data.importers.video_files import SUFFIXES as VIDEO_SUFFIXES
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


def _read_frames(sequences: list[list[Path]], config: ImportConfig) -> Source:
    grey = [pictures.is_grey(path) for sequence in sequences for path in sequence]
    values = partial(pictures.read_values, keep_alpha=bool(config.planes))
    levels = file_levels((values(path) for sequence in sequences for path in sequence), config)
    clips = (Clip(f"the series from {paths[0]}", map(levels, map(values, paths))) for paths in sequences)
    description = f"{len(grey)} image files in {len(sequences)} series"
    return Source(
        description, taken_apart(clips, config), ("episode_frames",), grey=None if config.planes else all(grey)
    )


def _matches(name: Path, pattern: str) -> bool:
    return fnmatch((name.as_posix() if "/" in pattern else name.name).lower(), pattern.lower())


def _require_one_view(folder: Path, lengths: dict[Path, int | None]) -> None:
    if pair := parallel_pair({file.relative_to(folder).as_posix(): length for file, length in lengths.items()}):
        differing = [
            ours if ours != theirs else "*" for ours, theirs in zip(*(name.split("/") for name in pair), strict=False)
        ]
        example = re.sub(rf"(?i)({CAMERA.pattern}|\.\w+$)|\d+", lambda found: found[1] or "*", "/".join(differing))
        raise InputError(
            f"{' and '.join(pair)} in {folder} look like parallel views of one episode. "
            f"Choose one with --glob, as in --glob '{example}', or take all as episodes with --as-episodes."
        )


def read(path: Path, config: ImportConfig) -> Source:
    files = [file for file in visible_files(path) if _matches(file.relative_to(path), config.glob or "*")]
    images = [file for file in files if file.suffix.lower() in pictures.SUFFIXES]
    animated = {file for file in images if pictures.is_animated(file)}
    by_folder = _grouped((file for file in images if file not in animated), lambda file: file.parent)
    sequences = [sequence for folder in by_folder for sequence in _sequences(folder)]
    if any(_numbers(sequence[0]) for sequence in sequences):
        sequences = [sequence for sequence in sequences if _numbers(sequence[0])]
    frames = [file for sequence in sequences for file in sequence]
    films = [file for file in files if file in animated or file.suffix.lower() in VIDEO_SUFFIXES]
    saved = [file for file in files if file.suffix.lower() in arrays.SUFFIXES]

    most, rival, _ = sorted((frames, films, saved), key=len, reverse=True)
    if not most:
        raise InputError(f"{path} holds no videos, no arrays and no series of two or more images.")
    # A preview or an array of labels often lies beside a long series of frames.
    if rival and not (most is frames and len(rival) <= len(sequences) + 1 and len(frames) >= FEWEST_SURE_FRAMES):
        raise InputError(f"{path} mixes kinds of data, such as {most[0].name} and {rival[0].name}. Choose with --glob.")
    if others := natsorted(set(files) - set(most)):
        log.info("Leaving out %s.", _some(file.relative_to(path) for file in others))
    if not (config.as_episodes or arrays.REPLAY_CHUNK.fullmatch(most[0].stem)):
        _require_one_view(path, {each[0]: len(each) for each in sequences} if most is frames else dict.fromkeys(most))
    source = (
        _read_frames(sequences, config)
        if most is frames
        else (videos if most is films else arrays).read_all(most, config)
    )
    return replace(source, options=(*source.options, "glob", "as_episodes"))
