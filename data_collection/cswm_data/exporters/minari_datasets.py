"""Minari data sets, written through Minari with lossless images."""

import re
import shutil
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from tqdm import tqdm

from cswm_data.buffer import Buffer
from cswm_data.exporters.config import ExportConfig
from cswm_data.extras import extra_library
from cswm_data.files import new_folder
from cswm_data.importers.minari_datasets import LEAD_FRAMES, OUR_INFO, recognises
from cswm_data.schema import to_plain
from cswm_envs.errors import CswmError, InputError

EPISODE_BYTES = 100_000  # HDF5's own structures.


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
    (channels, height, width), actions = buffer.info.observation.frame_shape, buffer.info.actions
    if buffer.info.observation.layers > 1:
        raise InputError(f"{buffer.path} has frames of {channels} channels, which are not images. Use --to 2019.")
    action_space: spaces.Space[Any] = spaces.Discrete(max(1, actions.size))
    if actions.kind == "continuous":
        action_space = spaces.Box(-np.inf, np.inf, (actions.size,), np.float32)
    name = re.sub(r"[^-\w]", "_", config.out.resolve().name)
    with new_folder(config.out, config.overwrite, recognises, "a Minari data set") as folder:
        # Minari opens its own HDF5 file, which a full disk can crash.
        needed = int(1.2 * buffer.frame_offsets[-1] * channels * height * width) + EPISODE_BYTES * len(buffer)
        if needed > shutil.disk_usage(folder).free:
            raise CswmError(f"Cannot write {config.out}: it needs {needed / 1e6:,.0f} MB. Make room, and try again.")
        storage = minari.dataset.minari_storage.MinariStorage.new(
            folder / "data", spaces.Box(0, 255, (height, width, channels), np.uint8), action_space, jpeg_encoding=False
        )
        storage.update_metadata(
            {
                "dataset_id": name if re.search(r"-v\d+$", name) else f"{name}-v0",
                "minari_version": minari.__version__,
                OUR_INFO: to_plain(buffer.info),
            }
        )
        storage.update_episodes(minari.data_collector.EpisodeBuffer(**episode) for episode in _episodes(buffer))
