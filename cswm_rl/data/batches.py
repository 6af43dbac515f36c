"""Training batches. Each depends on the seed and the step's number alone, which makes resuming exact."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cswm_rl.data.augmentation import DRAWS, augment
from cswm_rl.data.feeds import Feed, HostFeed, choose_feed
from cswm_rl.data.negatives import Partners
from cswm_rl.data.sampling import Augmentation, Sampling
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.runtime import ranks
from cswm_rl.runtime.patches import Observations, PatchGrid


@dataclass(frozen=True)
class Batch:
    """B windows of T steps."""

    feed: Feed
    generator: torch.Generator
    """Seeded for this step, and the source of all its random numbers."""
    augmentations: tuple[Augmentation, ...]
    rows: Tensor
    """[B, T + 1]."""
    earlier_rows: Tensor
    """[B, memory - 1]: the states before each window."""
    actions: Tensor | None
    """[B, T], or [B, T, A] if continuous."""
    ids: Tensor
    """[B, T + 1]: equal where observations are."""
    negatives: Tensor
    """[B * T]: for each transition, the one to contrast it with."""
    window_draws: Tensor | None
    """[B, 1, DRAWS], if a window's observations share one augmentation."""

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.rows.device)

    def observe(self, rows: Tensor, afresh: bool = False) -> Observations:
        """This rank's share of ``[B, N]`` rows, flat and augmented. ``afresh`` gives each a draw of its own."""
        own = ranks.share(rows).flatten()
        if not self.augmentations:
            return self.feed.observations(own)
        draws = self.uniform(*rows.shape, DRAWS) if afresh or self.window_draws is None else self.window_draws
        own_draws = ranks.share(draws.expand(*rows.shape, DRAWS)).flatten(0, 1)
        return augment(self.feed.stacks(own), self.augmentations, own_draws, self.feed.channels)


class WindowSampler:
    """Passes over the windows in epochs, each in a new order. An epoch's last, partial batch is left out.

    Unless negatives are shuffled, partners of the first half of a batch take the place of its second half.
    """

    def __init__(
        self,
        data: Trajectories,
        episodes: Index,
        sampling: Sampling,
        grid: PatchGrid | None,
        device: torch.device,
        needs_frames: bool = True,
    ) -> None:
        self._data, self._sampling, self._device = data, sampling, device
        self._starts, negatives = data.window_starts(episodes, sampling.window), sampling.negatives
        self._partners = None if negatives == "shuffled" else Partners(data, self._starts, negatives == "episodic")
        self._epoch, self._order = -1, self._starts
        self._generator = torch.Generator(device)
        typical_rows = (self._batch_starts(0)[:, None] + np.arange(sampling.window + 1))[:, -sampling.window :]
        grid = None if sampling.augment else grid
        self.feed = choose_feed(data, grid, device, typical_rows.ravel()) if needs_frames else HostFeed(data, device)

    def batch(self, step: int) -> Batch:
        data, sampling, starts = self._data, self._sampling, self._batch_starts(step)
        size, window, rng = sampling.batch_size, sampling.window, np.random.default_rng([sampling.seed, 2, step])
        if self._partners:
            anchors = np.arange(size - size // 2) % (size // 2)
            starts = np.concatenate([starts[: size // 2], self._partners.draw(starts[anchors], rng)])
            opposite = np.concatenate([size // 2 + np.arange(size // 2), anchors])
            negatives = (opposite[:, None] * window + np.arange(window)).ravel()
        else:
            negatives = rng.permutation(size * window)
        rows = starts[:, None] + np.arange(window + 1)
        shared_draws = sampling.augment and sampling.augment_per == "window"
        return Batch(
            self.feed,
            self._generator.manual_seed(int(rng.integers(2**62))),
            sampling.augment,
            self._send(rows),
            self._send(data.history_rows(starts, sampling.memory)[:, :-1]),
            None if data.actions is None else self._send(data.actions[rows[:, :-1]]),
            self._send(data.observation_ids[rows].view(np.int64)),
            self._send(negatives),
            self._send(rng.random((size, 1, DRAWS), np.float32)) if shared_draws else None,
        )

    def _send(self, array: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(array)
        # From memory that is not pinned, a copy would wait for the device's earlier work.
        return (
            tensor.pin_memory().to(self._device, non_blocking=True)
            if self._device.type == "cuda"
            else tensor.to(self._device)
        )

    def _batch_starts(self, step: int) -> Index:
        size = self._sampling.batch_size
        epoch, place = divmod(step, len(self._starts) // size)
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self._sampling.seed, 1, epoch]).permutation(self._starts)
        return self._order[place * size : (place + 1) * size]
