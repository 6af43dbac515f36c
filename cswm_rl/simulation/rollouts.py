"""A model's open-loop predictions on whole episodes, in the form that the ranking scores need."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np
import torch
from torch import Tensor

from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.metrics.ranking import pool_ranks
from cswm_rl.models.world_model import WorldModel

HORIZONS = (1, 5, 10)
POOL = 100
BLOCK_PIXELS = 2**19
BLOCK_PAIRS, BLOCK_WINDOWS = 2**14, 128


class EncodedStates:
    """The slots at some rows. Equal observations are encoded once, and so tie exactly."""

    def __init__(self, model: WorldModel, data: Trajectories, rows: Index) -> None:
        self.rows = rows
        _, firsts, inverse = np.unique(data.observation_ids[self.rows], return_index=True, return_inverse=True)
        block = BLOCK_WINDOWS if model.spec.has_objects else max(1, BLOCK_PIXELS // prod(data.frames.shape[2:]))
        blocks = np.array_split(self.rows[firsts], range(block, len(firsts), block))
        filled, summaries, values = [], [], [torch.zeros(1, model.spec.embedding_dim)]
        with torch.no_grad():
            for slots in (model.encode(data.observations(rows)) for rows in blocks):
                summaries.append(model.summarise(slots).cpu())
                filled.append(slots.any(dim=2).cpu())
                values.append(slots.cpu()[filled[-1]])
        # Most slots of objects are empty, and share one row of zeros.
        self._values, self._summaries, used = torch.cat(values), torch.cat(summaries), torch.cat(filled)
        self._slots = used.flatten().cumsum(0, dtype=torch.int32).view_as(used) * used
        self._place = np.zeros(len(data.frame_ids), np.int64)
        self._place[self.rows] = inverse

    def __getitem__(self, rows: Index) -> Tensor:
        return self._values[self._slots[self._place[rows]]]

    def summaries(self, rows: Index) -> Tensor:
        """Vectors whose Euclidean distances are the model's."""
        return self._summaries[self._place[rows]]


class Rollouts:
    """Every window of the longest horizon, in a fixed random order.

    An episode too short for that gives its one longest window, which counts at the horizons that it reaches.
    """

    def __init__(
        self, model: WorldModel, data: Trajectories, episodes: Index, horizons: Sequence[int] = HORIZONS
    ) -> None:
        self.model, self.data, self.longest = model, data, max(horizons)
        self.slots = EncodedStates(model, data, data.state_rows(episodes))
        short = episodes[data.steps[episodes] < self.longest]
        starts = np.concatenate([data.window_starts(episodes, self.longest), data.first_row[short]])
        self.starts: Index = np.random.RandomState(0).permutation(starts)
        self.lengths: Index = np.minimum(data.last_row[data.episode_of_row[self.starts]] - self.starts, self.longest)
        self.horizons = sorted({horizon for horizon in horizons if horizon <= self.lengths.max() and model.transition})
        self.predictions = self.predict(self.starts) if self.horizons else {}

    def paths(self, action_starts: Index) -> Iterator[Tensor]:
        """In blocks, each window's predicted slots under the actions that follow ``action_starts``."""
        data, model = self.data, self.model
        last_actions = data.last_row[data.episode_of_row[action_starts]] - 1
        size = BLOCK_WINDOWS if model.spec.has_objects else max(1, BLOCK_PAIRS // model.spec.num_objects**2)
        steps = max(self.horizons, default=1)
        for start in range(0, len(self.starts), size):
            block = slice(start, start + size)
            history = self.slots[data.history_rows(self.starts[block], model.spec.memory)]
            rows = np.minimum(action_starts[block, None] + np.arange(steps), last_actions[block, None])
            with torch.no_grad():
                path = model.rollout(history, None if data.actions is None else data.actions[rows], steps)
            yield path

    @torch.no_grad()
    def predict(self, action_starts: Index) -> dict[int, Tensor]:
        """The summaries of those, by horizon."""
        steps = [horizon - 1 for horizon in self.horizons]
        summaries = torch.cat([self.model.summarise(path[:, steps]).cpu() for path in self.paths(action_starts)])
        return dict(zip(self.horizons, summaries.unbind(1), strict=True))

    def reaching(self, horizon: int) -> Index:
        """The windows that are at least ``horizon`` steps long."""
        return np.flatnonzero(self.lengths >= horizon)

    def ids(self, rows: Index) -> Tensor:
        return torch.from_numpy(self.data.observation_ids[rows].view(np.int64))

    def ranks(self, predictions: Tensor, horizon: int, pool: int = POOL) -> Tensor:
        """Ranks by the project's rule, given one prediction for every window."""
        windows = self.reaching(horizon)
        targets = self.starts[windows] + horizon
        return pool_ranks(predictions[windows], self.slots.summaries(targets), self.ids(targets), pool)
