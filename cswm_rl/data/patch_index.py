"""Finding the patches that repeat within a batch."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cswm_rl.data.hashing import Ids, combine, odd_weights, scramble
from cswm_rl.data.row_store import RowStore
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.runtime.patches import PATCH_GROUP, PatchGrid, SharedPatches

BLOCK_FRAMES = 64


def _padded(frames: NDArray[np.uint8], margin: int) -> NDArray[np.uint8]:
    count, channels, height, width = frames.shape
    padded = np.zeros((count, channels, height + 2 * margin, width + 2 * margin), np.uint8)
    padded[:, :, margin : margin + height, margin : margin + width] = frames
    return padded


def _squares(images: NDArray[np.uint8], size: int, owner: Index, top: Index, left: Index) -> NDArray[np.uint8]:
    """``[P, C, size, size]`` pixels. Each row of a square is copied as one value, which halves the time."""
    shape = (*images.shape[:3], images.shape[3] - size + 1)
    runs: NDArray[np.void] = np.ndarray(shape, f"V{size}", images, strides=images.strides)
    squares = np.ascontiguousarray(sliding_window_view(runs, size, axis=2)[owner, :, top, left])
    return squares.view(np.uint8).reshape(len(owner), -1, size, size)


def _patch_ids(frames: NDArray[np.uint8], grid: PatchGrid) -> Ids:
    """``[N, cells]`` identities: sums of pixels under random weights, taken one axis at a time."""
    strips = sliding_window_view(_padded(frames, grid.padding), grid.size, axis=2)[:, :, :: grid.stride]
    weights = odd_weights(frames.shape[1] * grid.size, family=1).reshape(-1, grid.size)
    columns = scramble(np.einsum("ncywk,ck->nyw", strips, weights))
    return combine(sliding_window_view(columns, grid.size, axis=2)[:, :, :: grid.stride]).reshape(len(frames), -1)


def _distinct(ids: Ids) -> tuple[Index, Index]:
    """A place at which each distinct value occurs, and each element's number among the distinct values."""
    values, inverse = np.unique(ids, return_inverse=True)
    inverse = inverse.ravel()
    # return_index would force a stable sort, which is several times slower.
    places = np.empty(len(values), np.int64)
    places[inverse] = np.arange(len(inverse))
    return places, inverse


def _round_up(count: int, least_unit: int = 1) -> int:
    """To the next number with at most five significant bits, which adds 6% at most."""
    unit = max(least_unit, 1 << max(0, count.bit_length() - 5))
    return -(-count // unit) * unit


class PatchIndex:
    """Knows an identity for every patch of every frame, and so can hand over a batch without its repeats."""

    def __init__(self, data: Trajectories, grid: PatchGrid) -> None:
        self._data, self._grid = data, grid
        self._columns = grid.cells(data.frames.shape[3])
        self._cells = grid.cells(data.frames.shape[2]) * self._columns
        distinct_rows, self._frame_numbers = _distinct(data.frame_ids)
        self._ids = RowStore((len(distinct_rows), self._cells), np.uint64, data.memory_bytes / 4)
        salt = odd_weights(self._cells, family=2) * np.uint64(grid.by_cell)
        for start in range(0, len(distinct_rows), BLOCK_FRAMES):
            frames = data.frames[distinct_rows[start : start + BLOCK_FRAMES]]
            self._ids.append(scramble(_patch_ids(frames, grid) + salt))

    def share(self, rows: Index) -> SharedPatches:
        data, (size, stride, padding, _) = self._data, self._grid
        kept, order = _distinct(data.observation_ids[rows])
        stack_rows = data.stack_rows[rows[kept]]
        places, layout = _distinct(combine(self._ids[self._frame_numbers[stack_rows]], axis=1))
        # The CPU library compiles a kernel for each new shape, so unused copies round the sizes up.
        places, layout = np.resize(places, _round_up(len(places), PATCH_GROUP)), layout.reshape(len(kept), -1)
        counts = np.bincount(layout.ravel(), np.bincount(order).repeat(self._cells), minlength=len(places))
        owner, cell = np.divmod(places, self._cells)

        top, left = (stride * place for place in np.divmod(cell, self._columns))
        pixels = _squares(_padded(data.observations(rows[kept]), padding), size, owner, top, left)
        layout = np.resize(layout, (_round_up(len(kept)), self._cells))
        return SharedPatches(*map(torch.from_numpy, (pixels, cell, counts.astype(np.float32), layout, order)))
