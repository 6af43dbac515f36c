"""Seeding envs that draw from ``np.random`` or ``random``, and not from their own generator."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.random import mtrand

BUILDING_SEED = 0


class PrivateGlobals(gym.Wrapper[Any, Any, Any, Any]):
    """While the env runs, both global generators are its own, and a seeded reset seeds them.

    What it draws as it is built, such as a maze, is always the same, so every worker and agent meets one world.
    """

    def __init__(self, build: Callable[[], gym.Env[Any, Any]]) -> None:
        self._seed(BUILDING_SEED)
        with self._own_generators():
            super().__init__(build())
        self._seed(None)

    def _seed(self, seed: int | None) -> None:
        self._bits, self._state = np.random.MT19937(seed), random.Random(seed).getstate()

    @contextmanager
    def _own_generators(self) -> Iterator[None]:
        bits, state = mtrand.get_bit_generator(), random.getstate()
        mtrand.set_bit_generator(self._bits)
        random.setstate(self._state)
        try:
            yield
        finally:
            self._state = random.getstate()
            mtrand.set_bit_generator(bits)
            random.setstate(state)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._seed(seed)
        with self._own_generators():
            return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        with self._own_generators():
            return self.env.step(action)

    def render(self) -> Any:
        with self._own_generators():
            return self.env.render()
