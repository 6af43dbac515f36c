"""Planning anew at every step of several episodes."""

from collections import defaultdict
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cswm_rl.data.trajectories import Index
from cswm_rl.planning.cem import Planner, Score


class Controller:
    """If it ``remembers``, it never repeats a discrete action from a frame that the episode has shown before.

    A search finds the model's faults, such as a blocked move that seems to pass, and would try that one for ever.
    """

    def __init__(self, planner: Planner, score: Score, newest_frame: slice, remembers: bool) -> None:
        self._planner, self._score, self._newest_frame = planner, score, newest_frame
        self._remembers = remembers and isinstance(planner.space, gym.spaces.Discrete)
        self._histories: dict[int, Tensor] = {}
        self._tried: dict[tuple[int, int], Tensor] = defaultdict(
            lambda: torch.zeros(planner.model.spec.actions.size, dtype=torch.bool)
        )

    def __call__(self, observations: NDArray[np.uint8], episodes: Index) -> Any:
        model, owners = self._planner.model, torch.from_numpy(episodes)
        for episode, slots in zip(episodes, model.encode(observations)[:, None], strict=True):
            earlier = self._histories.get(episode, slots.expand(model.spec.memory, -1, -1))
            self._histories[episode] = torch.cat([earlier[1:], slots])
        frames = (hash(frame.tobytes()) for frame in observations[:, self._newest_frame])
        tried = [self._tried[key] for key in zip(episodes, frames, strict=True)] if self._remembers else []
        actions = self._planner.best_actions(
            torch.stack([self._histories[episode] for episode in episodes]),
            lambda paths, plans, places: self._score(paths, plans, owners.to(places)[places]),
            torch.stack(tried) if tried else None,
        )
        for taken, action in zip(tried, actions, strict=False):
            taken[action] = True
            taken &= not taken.all()
        return actions.numpy()
