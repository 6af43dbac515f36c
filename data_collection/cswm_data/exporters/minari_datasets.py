"""Minari data sets, written through Minari with lossless images."""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from tqdm import tqdm

from cswm_data.buffer import Buffer
from cswm_data.episode import BufferInfo
from cswm_data.exporters.config import ExportConfig
from cswm_data.importers.minari_datasets import EPISODES, LEAD_FRAMES, METADATA, OUR_INFO, data_folder
from cswm_data.output import FolderOutput, Kind
from cswm_data.schema import to_plain
from cswm_envs.actions import plain_space
from cswm_envs.build import make_frame_env
from cswm_envs.errors import CswmError, InputError
from cswm_envs.extras import extra_library

log = logging.getLogger(__name__)

EPISODE_BYTES = 100_000  # HDF5's own structures.
DATA_SET_ID = re.compile(r"([-\w][-\w/]+[-\w]/)?[-\w]+-v\d+")


def _products(folder: Path) -> list[Path]:
    data = folder / "data"
    exported = data_folder(folder) == data and f'"{OUR_INFO}"'.encode() in (data / METADATA).read_bytes()
    return [data / METADATA, data / EPISODES] if exported else []


DATA_SET = Kind("a Minari data set that cswm export wrote", f"data/{METADATA}", _products)


def _data_set_id(out: Path) -> str:
    """Under Minari's root the id is the path, and one that is no id stops Minari from listing any data set."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser().resolve()
    name = re.sub(r"[^-\w]", "_", out.resolve().name)
    fitting = name if DATA_SET_ID.fullmatch(name) else f"{name}-v0"
    if not out.resolve().is_relative_to(root):
        return fitting
    if not DATA_SET_ID.fullmatch(found := out.resolve().relative_to(root).as_posix()):
        raise InputError(
            f"Under {root}, a data set's path must be an id of the form [NAMESPACE/]NAME-vN, and {found} is not. "
            f"Give --out a path such as {root / fitting}."
        )
    return found


def _action_space(info: BufferInfo) -> spaces.Space[Any]:
    if info.actions.kind == "continuous" and info.env and not info.action_bounds:  # Version 1 stored no bounds.
        with make_frame_env(info.env, info.observation) as env:
            return env.action_space
    return plain_space(info.actions, info.action_bounds)


def _episodes(buffer: Buffer) -> Iterator[dict[str, Any]]:
    lead = buffer.info.lead_frames
    for episode in tqdm(buffer, desc="Exporting", unit=" episodes", delay=1):
        images = episode.frames.transpose(0, 2, 3, 1)
        infos: dict[str, Any] = {key: rows[lead:] for key, rows in episode.state.items()}
        if lead:
            infos[LEAD_FRAMES] = {key: rows[:lead] for key, rows in (episode.state | {"frames": images}).items()}
        yield {
            "observations": images[lead:],
            "actions": np.zeros(len(episode), np.int64) if episode.actions is None else episode.actions,
            "rewards": episode.rewards,
            "terminations": episode.terminated,
            "truncations": episode.truncated,
            "infos": infos,
        }


def write(buffer: Buffer, config: ExportConfig) -> None:
    minari = extra_library("minari", "A Minari data set")
    info, data_set_id = buffer.info, _data_set_id(config.out)
    channels, height, width = info.observation.frame_shape
    if info.observation.layers > 1:
        raise InputError(f"{buffer.path} has frames of {channels} channels, which are not images. Use --to 2019.")
    stored = {"env": to_plain(info.env), "observation": to_plain(info.observation)}
    env_spec = EnvSpec("cswm/Recorded-v0", "cswm_envs.build:make_image_env", kwargs=stored) if info.env else None
    if not env_spec:
        log.info("%s names no env, so Minari cannot recover one.", buffer.path)
    with FolderOutput(config.out, DATA_SET, config.overwrite).writing() as folder:
        # Minari opens its own HDF5 file, which a full disk can crash.
        needed = int(1.2 * buffer.frame_offsets[-1] * channels * height * width) + EPISODE_BYTES * len(buffer)
        if needed > shutil.disk_usage(folder).free:
            raise CswmError(f"Cannot write {config.out}: it needs {needed / 1e6:,.0f} MB. Make room, and try again.")
        storage = minari.dataset.minari_storage.MinariStorage.new(
            folder / "data",
            spaces.Box(0, 255, (height, width, channels), np.uint8),
            _action_space(info),
            env_spec,
            jpeg_encoding=False,
        )
        storage.update_metadata(
            {
                "dataset_id": data_set_id,
                "minari_version": minari.__version__,
                OUR_INFO: to_plain(buffer.info),
            }
        )
        storage.update_episodes(minari.data_collector.EpisodeBuffer(**episode) for episode in _episodes(buffer))
