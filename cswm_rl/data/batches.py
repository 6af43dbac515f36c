"""Training batches. Each depends on the seed and the step's number alone, which makes resuming exact."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cswm_rl.data.feeds import Feed, choose_feed
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.patches import PatchGrid


@dataclass(frozen=True)
class Batch:
    """B windows of T steps."""

    rows: Index
    """[B, T + 1]."""
    observe: Feed
    actions: Tensor | None
    """[B, T], or [B, T, A] if continuous."""
    ids: Tensor
    """[B, T + 1]: equal where observations are."""
    rng: np.random.Generator


class WindowSampler:
    """Passes over the windows in epochs, each in a new order. An epoch's last, partial batch is left out."""

    def __init__(
        self,
        data: Trajectories,
        episodes: Index,
        window: int,
        batch_size: int,
        seed: int,
        grid: PatchGrid | None,
        device: torch.device,
    ) -> None:
        self._data, self._starts, self._seed, self._device = (
            data,
            data.window_starts(episodes, window),
            seed,
            device,
        )
        self._offsets, self._batch_size = np.arange(window + 1), batch_size
        self._epoch, self._order = -1, self._starts
        self.observe = choose_feed(data, grid, device, self._rows(0)[:, 1:].ravel())

    def batch(self, step: int) -> Batch:
        rows, actions = self._rows(step), self._data.actions
        return Batch(
            rows,
            self.observe,
            None if actions is None else self._send(actions[rows[:, :-1]]),
            self._send(self._data.observation_ids[rows].view(np.int64)),
            np.random.default_rng([self._seed, 2, step]),
        )

    def _rows(self, step: int) -> Index:
        epoch, place = divmod(step, len(self._starts) // self._batch_size)
        if epoch != self._epoch:
            self._epoch, self._order = (
                epoch,
                np.random.default_rng([self._seed, 1, epoch]).permutation(self._starts),
            )
        return self._order[place * self._batch_size : (place + 1) * self._batch_size, None] + self._offsets

    def _send(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self._device, non_blocking=self._device.type == "cuda")
