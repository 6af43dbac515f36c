"""The ``import`` verb for data: recognising a source, and streaming it into a buffer."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from cswm_data.buffer import Buffer
from cswm_data.counts import counted
from cswm_data.episode import BufferInfo, Episode, has_row_per_frame
from cswm_data.files import new_file
from cswm_data.framing import Framer, Wanted
from cswm_data.hdf5 import damaged
from cswm_data.importers import arrays, folders, minari_datasets, paper_buffers, stable_worldmodel, videos
from cswm_data.importers.config import ImportConfig
from cswm_data.importers.source import Clip, Source
from cswm_data.schema import checked
from cswm_data.writer import write_buffer
from cswm_envs.errors import InputError
from cswm_envs.resize import Pixels

log = logging.getLogger(__name__)

IMPORTERS = (minari_datasets, paper_buffers, stable_worldmodel, arrays, videos, folders)


def _read(config: ImportConfig) -> Source:
    path = config.source
    if not path.exists():
        raise InputError(f"There is no {path}. Give a file or a folder; Minari keeps its own in ~/.minari/datasets.")
    for importer in IMPORTERS:
        if importer.recognises(path):
            source: Source = importer.read(path, config)
            return source
    if h5py.is_hdf5(path):
        try:
            Buffer(path)
        except InputError as error:
            raise InputError(
                f"{path} is HDF5, but not a buffer of the 2019 code, Minari or stable-worldmodel."
            ) from error
        raise InputError(f"{path} is already a buffer. Give it to cswm-train as --data.")
    raise InputError(
        f"{path} is {'not in a known format' if path.stat().st_size else 'empty'}. Give a buffer or run of the 2019 "
        "code, a Minari data set, a stable-worldmodel HDF5 file, .npy or .npz, a video, or a folder of frames."
    )


def _episode(frames: list[Pixels], columns: dict[str, NDArray[Any]], info: BufferInfo, name: str) -> Episode:
    steps, kind = len(frames) - 1 - info.lead_frames, info.actions.kind
    for column, rows in columns.items():
        if len(rows) != (len(frames) if has_row_per_frame(column) else steps):
            raise InputError(f"{name} has {len(frames)} frames but {len(rows)} rows of {column}. Mend the source.")
    if kind != "none" and "actions" not in columns:
        raise InputError(f"{name} has no actions, and others do. Import the two kinds apart.")
    absent: dict[str, NDArray[Any]] = {name: np.zeros(steps) for name in ("rewards", "terminated", "truncated")}
    episode = Episode.from_columns(absent | columns | {"frames": np.array(frames)})
    terminated, truncated = (flags.reshape(steps).astype(bool) for flags in (episode.terminated, episode.truncated))
    truncated[-1] |= not terminated[-1]
    shape, dtype = ((steps,), np.int64) if kind == "discrete" else ((steps, -1), np.float32)
    actions = None if kind == "none" else columns["actions"].reshape(shape).astype(dtype)
    rewards = episode.rewards.reshape(steps).astype(np.float32)
    return replace(episode, actions=actions, rewards=rewards, terminated=terminated, truncated=truncated)


def _episodes(clips: Iterable[Clip], framer: Framer, info: BufferInfo, config: ImportConfig) -> Iterator[Episode]:
    kept = 0
    for clip in clips:
        name = clip.name if str(config.source) in clip.name else f"{clip.name} of {config.source}"
        frames = (framer(image, name) for image in clip.images)
        part = list(frames if clip.columns else islice(frames, config.max_episode_steps + 1))
        if len(part) < 2 + info.lead_frames:
            log.info("Leaving out %s, which is too short for a step.", name)
        while len(part) >= 2 + info.lead_frames:
            yield _episode(part, clip.columns, info, name)
            kept += 1
            part = [part[-1], *islice(frames, config.max_episode_steps)]
    if not kept:
        raise InputError(f"{config.source} has no episode of two or more frames.")


def _first_image(source: Source, path: Path) -> tuple[Pixels, Iterable[Clip]]:
    """With the clips, as they were before the image was taken."""
    clips = iter(source.clips)
    for clip in clips:
        images = iter(clip.images)
        for first in images:
            return first, chain([replace(clip, images=chain([first], images))], clips)
    raise damaged(path, "it has no frames")


def import_data(config: ImportConfig) -> Path:
    """Writes a buffer, and returns its path."""
    config = checked(config)
    out = config.out or Path("data", f"{config.source.resolve().stem}.h5")
    with new_file(out, config.overwrite, config.source) as temporary:
        source = _read(config)
        log.info("%s is %s.", config.source, source.description)
        first, clips = _first_image(source, config.source)
        wanted = Wanted(config.size, config.crop, source.grey if config.grey is None else config.grey)
        framer = Framer(first, wanted, config.source, source.layers)
        if framer.spec.size != first.shape[:2]:
            log.info("Storing its %dx%d images at %dx%d; --size sets that.", *first.shape[:2], *framer.spec.size)
        lead_frames = source.stack.depth - 1 if source.stack else 0
        origin = {"imported_from": config.source.resolve().name, "source": source.description}
        info = BufferInfo(framer.spec, source.actions, None, lead_frames, origin, source.stack)
        if exported := source.info:
            unchanged = framer.spec.frame_shape == exported.observation.frame_shape and not config.crop
            info = exported if unchanged else replace(info, lead_frames=exported.lead_frames)
        episodes = _episodes(clips, framer, info, config)
        write_buffer(temporary, info, tqdm(episodes, desc="Importing", unit=" episodes", mininterval=0.5, delay=1))
        buffer = Buffer(temporary)
    shape = "x".join(map(str, info.observation.frame_shape))
    log.info(
        "Wrote %s: %s, %s, %s frames, %s.",
        out,
        counted(len(buffer), "episode"),
        counted(buffer.transitions, "transition"),
        shape,
        info.actions,
    )
    return out
