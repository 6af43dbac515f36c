"""How observations reach the encoder, chosen from the data and the device."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from cswm_rl.data.patch_index import PatchIndex
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.patches import Observations, PatchGrid, SharedPatches

MOST_DISTINCT_SHARE = 0.7  # With fewer repeats than this leaves, finding them costs more than it saves.
MOST_RESIDENT_CELLS, MOST_RESIDENT_SHARE = 2_000_000, 0.5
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


class ResidentPatchFeed(ResidentFeed):
    """For data with few distinct patches in all. Every batch is given all of them, with a count of zero for those
    that it lacks, so shapes never change and the host finds nothing out.
    """

    def __init__(self, data: Trajectories, device: torch.device, everything: SharedPatches) -> None:
        super().__init__(data, device)
        self._pixels, self._cell = everything.pixels.to(device), everything.cell.to(device)
        self._layouts = everything.layout[everything.order].to(device)

    def observations(self, rows: Tensor) -> Observations:
        layout, device = self._layouts[rows], rows.device
        ones = torch.ones(layout.numel(), device=device)
        counts = torch.zeros(len(self._pixels), device=device).index_add_(0, layout.flatten(), ones)
        return SharedPatches(self._pixels, self._cell, counts, layout, torch.arange(len(rows), device=device))


def _resident_feed(data: Trajectories, grid: PatchGrid | None, device: torch.device, batch_rows: int) -> Feed:
    cells = grid.cells(data.frames.shape[2]) * grid.cells(data.frames.shape[3]) if grid else 0
    if grid and len(data.frame_ids) * cells <= MOST_RESIDENT_CELLS:
        everything = PatchIndex(data, grid).share(np.arange(len(data.frame_ids)))
        if len(everything.pixels) < MOST_RESIDENT_SHARE * batch_rows * cells:
            return ResidentPatchFeed(data, device, everything)
    return ResidentFeed(data, device)


def choose_feed(data: Trajectories, grid: PatchGrid | None, device: torch.device, typical_rows: Index) -> Feed:
    if device.type == "cuda" and data.frames.nbytes < torch.cuda.mem_get_info(device)[0] / 2:
        return _resident_feed(data, grid, device, len(typical_rows))
    if device.type == "cpu" and grid:
        index = PatchIndex(data, grid)
        sample = index.share(typical_rows)
        if sample.counts.count_nonzero() < MOST_DISTINCT_SHARE * len(typical_rows) * sample.layout.shape[1]:
            return HostFeed(data, device, index)
    return HostFeed(data, device)
