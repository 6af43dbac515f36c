"""Choosing how observations reach the encoder, from the data and the device."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from cswm_rl.data.patch_index import PatchIndex
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.patches import Observations, PatchGrid

Feed = Callable[[Index], Observations]
"""Gives the observations at a flat array of rows."""

MOST_DISTINCT_SHARE = 0.7  # With fewer repeats than this leaves, finding them costs more than it saves.
UPLOAD_FRAMES = 4096


def resident_feed(data: Trajectories, device: torch.device) -> Feed:
    """Keeps every frame on the device, so that a batch costs one small copy of row numbers."""
    frames = torch.empty(data.frames.shape, dtype=torch.uint8, device=device)
    for start in range(0, len(frames), UPLOAD_FRAMES):
        rows = np.arange(start, min(start + UPLOAD_FRAMES, len(frames)))
        frames[start : start + UPLOAD_FRAMES] = torch.from_numpy(data.frames[rows])

    def observe(rows: Index) -> Tensor:
        return frames[torch.from_numpy(data.stack_rows[rows]).to(device, non_blocking=True)].flatten(1, 2)

    return observe


def choose_feed(data: Trajectories, grid: PatchGrid | None, device: torch.device, typical_rows: Index) -> Feed:
    if device.type == "cuda" and data.frames.nbytes < torch.cuda.mem_get_info(device)[0] / 2:
        return resident_feed(data, device)
    if device.type == "cpu" and grid:
        index = PatchIndex(data, grid)
        sample = index.share(typical_rows)
        if sample.counts.count_nonzero() < MOST_DISTINCT_SHARE * len(typical_rows) * sample.layout.shape[1]:
            return index.share
    return lambda rows: torch.from_numpy(data.observations(rows)).to(device)
