"""Video files and animated images."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cswm_data.importers import pictures, timing
from cswm_data.importers.config import ImportConfig
from cswm_data.importers.joined import require_one_episode_each, taken_apart
from cswm_data.importers.pixels import file_levels
from cswm_data.importers.source import Clip, Source
from cswm_data.importers.video_files import SUFFIXES, read_video
from cswm_envs.errors import InputError

log = logging.getLogger(__name__)

OPTIONS = ("fps", "every_frame", "episode_frames")


def _is_film(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def recognises(path: Path) -> bool:
    return path.is_file() and (_is_film(path) or pictures.is_animated(path))


def _stored_frames(path: Path, config: ImportConfig) -> Iterator[NDArray[Any]]:
    if _is_film(path):
        return (image for _, image in read_video(path, config.key))
    return pictures.read_animation(path, bool(config.planes))


def _steps(path: Path, config: ImportConfig) -> Iterable[NDArray[Any]]:
    if config.every_frame:
        return _stored_frames(path, config)
    if _is_film(path):
        timed = read_video(path, config.key)
        return timing.at_rate(timed, config.fps, path) if config.fps else timing.evenly_timed(timed, path)
    durations, frames = pictures.frame_durations(path), _stored_frames(path, config)
    if config.fps:
        if not any(durations):
            raise InputError(f"{path} has no durations, so --fps does not apply. Leave it out.")
        moments = accumulate(durations[:-1], initial=0.0)
        return timing.at_rate(zip(moments, frames, strict=True), config.fps, path)
    counts = timing.held_steps(durations, path)
    if max(counts) > 1:
        log.info("%s has held frames, so its %d make %d. See --every-frame.", path, len(counts), sum(counts))
    return chain.from_iterable([frame] * count for frame, count in zip(frames, counts, strict=True))


def read_all(paths: Sequence[Path], config: ImportConfig) -> Source:
    if config.fps and config.every_frame:
        raise InputError("--fps and --every-frame both say what a step is. Give one of them.")
    if not config.episode_frames:
        require_one_episode_each(paths)
    levels = file_levels((frame for path in paths for frame in _stored_frames(path, config)), config)
    clips = taken_apart((Clip(str(path), map(levels, _steps(path, config))) for path in paths), config)
    options = (*OPTIONS, *["key"] * all(map(_is_film, paths)))
    return Source("a video" if len(paths) == 1 else f"{len(paths)} videos", clips, options)


def read(path: Path, config: ImportConfig) -> Source:
    return read_all([path], config)
