"""How observations reach the encoder, chosen from the data and the device."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from cswm_rl.data.patch_index import PatchIndex
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.runtime.patches import Observations, PatchGrid

MOST_DISTINCT_SHARE = 0.7  # With fewer repeats than this leaves, finding them costs more than it saves.
UPLOAD_FRAMES = 4096


class Feed(Protocol):
    """Each method takes a flat tensor of rows, and gives uint8 pixels on the device."""

    channels: int
    """Of one frame."""

    def frames(self, rows: Tensor) -> Tensor: ...

    def stacks(self, rows: Tensor) -> Tensor: ...

    def observations(self, rows: Tensor) -> Observations:
        """The stacks, in whichever form the encoder takes fastest."""


class HostFeed:
    def __init__(self, data: Trajectories, device: torch.device, index: PatchIndex | None = None) -> None:
        self._data, self._device, self._index = data, device, index
        self.channels = data.frames.shape[1]

    def frames(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self._data.frames[rows.cpu().numpy()]).to(self._device)

    def stacks(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self._data.observations(rows.cpu().numpy())).to(self._device)

    def observations(self, rows: Tensor) -> Observations:
        return self._index.share(rows.numpy()) if self._index else self.stacks(rows)


class ResidentFeed:
    """Keeps every frame on the device, so that a step needs nothing from the host but row numbers."""

    def __init__(self, data: Trajectories, device: torch.device) -> None:
        self.channels = data.frames.shape[1]
        self._stack_rows = torch.from_numpy(data.stack_rows).to(device)
        self._frames = torch.empty(data.frames.shape, dtype=torch.uint8, device=device)
        for start in range(0, len(self._frames), UPLOAD_FRAMES):
            rows = np.arange(start, min(start + UPLOAD_FRAMES, len(self._frames)))
            self._frames[start : start + UPLOAD_FRAMES] = torch.from_numpy(data.frames[rows])

    def frames(self, rows: Tensor) -> Tensor:
        return self._frames[rows]

    def stacks(self, rows: Tensor) -> Tensor:
        return self._frames[self._stack_rows[rows]].flatten(1, 2)

    def observations(self, rows: Tensor) -> Observations:
        return self.stacks(rows)


def choose_feed(data: Trajectories, grid: PatchGrid | None, device: torch.device, typical_rows: Index) -> Feed:
    if device.type == "cuda" and data.frames.nbytes < torch.cuda.mem_get_info(device)[0] / 2:
        return ResidentFeed(data, device)
    if device.type == "cpu" and grid:
        index = PatchIndex(data, grid)
        sample = index.share(typical_rows)
        if sample.counts.count_nonzero() < MOST_DISTINCT_SHARE * len(typical_rows) * sample.layout.shape[1]:
            return HostFeed(data, device, index)
    return HostFeed(data, device)
