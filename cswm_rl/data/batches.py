"""Training batches. Each depends on the seed and the step's number alone, which makes resuming exact."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cswm_rl.data.feeds import Feed, choose_feed
from cswm_rl.data.negatives import Partners
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.patches import PatchGrid


def _send(array: NDArray[Any], device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


@dataclass(frozen=True)
class Batch:
    """B windows of T steps."""

    data: Trajectories
    rows: Index
    """[B, T + 1]."""
    observe: Feed
    actions: Tensor | None
    """[B, T], or [B, T, A] if continuous."""
    ids: Tensor
    """[B, T + 1]: equal where observations are."""
    negatives: Tensor
    """[B * T]: for each transition, the one to contrast it with."""

    def frames(self, rows: Index) -> Tensor:
        """Single frames, not stacks, as floats from 0 to 255."""
        return _send(self.data.frames[rows].astype(np.float32), self.ids.device)

    def earlier_rows(self, count: int) -> Index:
        return self.data.history_rows(self.rows[:, 0], count + 1)[:, :-1]


class WindowSampler:
    """Passes over the windows in epochs, each in a new order. An epoch's last, partial batch is left out.

    Unless negatives are shuffled, partners of the first half of a batch take the place of its second half.
    """

    def __init__(
        self,
        data: Trajectories,
        episodes: Index,
        window: int,
        batch_size: int,
        seed: int,
        grid: PatchGrid | None,
        device: torch.device,
        negatives: Literal["shuffled", "time-aligned", "episodic"] = "shuffled",
    ) -> None:
        self._data, self._seed, self._device = data, seed, device
        self._starts, self._window, self._batch_size = data.window_starts(episodes, window), window, batch_size
        self._partners = None if negatives == "shuffled" else Partners(data, self._starts, negatives == "episodic")
        self._epoch, self._order = -1, self._starts
        self.observe = choose_feed(data, grid, device, (self._batch_starts(0)[:, None] + 1 + np.arange(window)).ravel())

    def batch(self, step: int) -> Batch:
        data, size, window, starts = self._data, self._batch_size, self._window, self._batch_starts(step)
        rng = np.random.default_rng([self._seed, 2, step])
        if self._partners:
            anchors = np.arange(size - size // 2) % (size // 2)
            starts = np.concatenate([starts[: size // 2], self._partners.draw(starts[anchors], rng)])
            opposite = np.concatenate([size // 2 + np.arange(size // 2), anchors])
            negatives = (opposite[:, None] * window + np.arange(window)).ravel()
        else:
            negatives = rng.permutation(size * window)
        rows = starts[:, None] + np.arange(window + 1)
        actions = None if data.actions is None else _send(data.actions[rows[:, :-1]], self._device)
        ids = _send(data.observation_ids[rows].view(np.int64), self._device)
        return Batch(data, rows, self.observe, actions, ids, _send(negatives, self._device))

    def _batch_starts(self, step: int) -> Index:
        epoch, place = divmod(step, len(self._starts) // self._batch_size)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.random.default_rng([self._seed, 1, epoch]).permutation(self._starts)
        return self._order[place * self._batch_size : (place + 1) * self._batch_size]
