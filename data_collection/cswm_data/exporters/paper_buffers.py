"""The 2019 code's layout."""

from dataclasses import replace

import numpy as np
from tqdm import tqdm

from cswm_data.buffer import Buffer
from cswm_data.exporters.config import ExportConfig
from cswm_data.hdf5 import writing
from cswm_data.output import FileOutput
from cswm_data.schema import checked
from cswm_envs.errors import InputError
from cswm_envs.resize import FrameReducer
from cswm_envs.spec import StackSpec

BLOCK_STEPS = 256


def write(buffer: Buffer, config: ExportConfig) -> None:
    """Pixels are float32 from 0 to 1, which is what that code trains on. It has no place for rewards."""
    info = buffer.info
    if info.actions.kind == "continuous":
        raise InputError(f"{buffer.path} has continuous actions, which the 2019 code cannot read. Use --to minari.")
    stack = info.paper_stack or StackSpec(2, "newest_first")
    lags = np.array(checked(replace(stack, depth=config.stack or stack.depth)).lags)
    shrink = FrameReducer(info.observation, info.small_observation)
    output = FileOutput(config.out, config.overwrite, [buffer.path])
    with output.writing() as temporary, writing(temporary) as (file, check_disk):
        for number, episode in enumerate(tqdm(buffer, desc="Exporting", unit=" episodes", delay=1)):
            group, steps = file.create_group(str(number)), len(episode)
            group["action"] = np.zeros(steps, np.int64) if episode.actions is None else episode.actions
            frames = shrink(episode.frames)
            shape = (len(lags) * frames.shape[1], *frames.shape[2:])
            for shift, name in enumerate(("obs", "next_obs")):
                stacks = group.create_dataset(
                    name, (steps, *shape), np.float32, chunks=(1, *shape), compression="lzf", fletcher32=True
                )
                rows = np.maximum(info.lead_frames + shift + np.arange(steps)[:, None] - lags, 0)
                for start in range(0, steps, BLOCK_STEPS):
                    block = slice(start, start + BLOCK_STEPS)
                    stacks[block] = frames[rows[block]].reshape(-1, *shape) / np.float32(255)
                    check_disk()
