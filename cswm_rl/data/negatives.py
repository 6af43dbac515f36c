"""Choosing which windows meet in a batch, and so serve as each other's negatives."""

import numpy as np

from cswm_envs.errors import InputError
from cswm_rl.data.trajectories import Index, Trajectories


class Partners:
    """Draws for a window another of its episode, or one that starts at the same step of another episode."""

    def __init__(self, data: Trajectories, starts: Index, episodic: bool) -> None:
        episodes = data.episode_of_row[starts]
        keys = episodes if episodic else starts - data.first_row[episodes]
        order = np.argsort(keys, kind="stable")
        self._members, self._keys = starts[order], keys[order]
        self._place = np.zeros(len(data.frame_ids), np.int64)
        self._place[self._members] = np.arange(len(starts))
        if len(np.unique(keys)) == len(keys):
            needed = "episodes longer than --window" if episodic else "two or more training episodes"
            raise InputError(f"These negatives need {needed}. Use --negatives shuffled.")

    def draw(self, starts: Index, rng: np.random.Generator) -> Index:
        places = self._place[starts]
        first, stop = (np.searchsorted(self._keys, self._keys[places], side) for side in ("left", "right"))
        sizes = stop - first
        partners = first + (places - first + rng.integers(1, np.maximum(sizes, 2))) % sizes
        return np.asarray(self._members[np.where(sizes > 1, partners, rng.integers(len(self._keys), size=len(starts)))])
