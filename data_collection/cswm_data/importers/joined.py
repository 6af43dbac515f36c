"""Videos that join several episodes, which ``--episode-frames`` takes apart."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from pathlib import Path

import msgspec

from cswm_data.importers.config import ImportConfig
from cswm_data.importers.source import Clip
from cswm_envs.errors import InputError
from cswm_envs.resize import Pixels


class _LeRobotInfo(msgspec.Struct):
    codebase_version: str
    total_episodes: int


def episode_lengths(config: ImportConfig) -> Iterator[int] | None:
    given = config.episode_frames
    return None if not given else repeat(given[0]) if len(given) == 1 else iter(given)


def require_used_up(lengths: Iterator[int] | None, config: ImportConfig) -> None:
    if lengths and len(config.episode_frames) > 1 and next(lengths, None):
        raise InputError(f"--episode-frames adds up to more frames than {config.source} has.")


def _exactly(images: Iterator[Pixels], count: int, name: str) -> Iterator[Pixels]:
    taken = 0
    for image in islice(images, count):
        taken += 1
        yield image
    if not 0 < taken == count:
        raise InputError(f"--episode-frames does not add up to the frames of {name}.")


def taken_apart(clips: Iterable[Clip], config: ImportConfig) -> Iterator[Clip]:
    """Each episode must be read to its end before the next is asked for."""
    lengths = episode_lengths(config)
    for clip in clips:
        if lengths is None:
            yield clip
            continue
        images = iter(clip.images)
        for first in images:
            yield Clip(clip.name, _exactly(chain([first], images), next(lengths, 0), clip.name))
    require_used_up(lengths, config)


def require_one_episode_each(videos: Sequence[Path]) -> None:
    """Since version 3, LeRobot joins a camera's episodes in a few videos, and keeps their lengths in Parquet."""
    for folder in videos[0].absolute().parents:
        try:
            info = msgspec.json.decode((folder / "meta" / "info.json").read_bytes(), type=_LeRobotInfo)
        except (OSError, msgspec.DecodeError):
            continue
        if not info.codebase_version.startswith(("v1", "v2")) and info.total_episodes > len(videos):
            raise InputError(
                f"{folder} is a LeRobot data set, whose videos join {info.total_episodes} episodes. Give the length "
                "column of its meta/episodes as --episode-frames. To keep its actions too, use cswm_rl.write_episodes."
            )
