"""Random goal images, which are known to be reachable."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from cswm_envs.errors import InputError

TRIES_A_MOVE = 50


def random_goal(env: gym.Env[Any, Any], seed: int, moves: int) -> NDArray[np.uint8] | None:
    """The observation ``moves`` actions after the seeded reset, or None if no such walk is found.

    Each move must show a new picture. Where the env reports positions it must also lead further from the start,
    so that on a grid no shorter way exists. The planner sees only the picture.
    """
    env.action_space.seed(seed)
    taken: list[Any] = []
    for _ in range(TRIES_A_MOVE * moves):
        observation, info = env.reset(seed=seed)
        start, reach, seen, action = info.get("positions"), 0.0, {observation.tobytes()}, env.action_space.sample()
        for step in [*taken, action]:
            observation, _, terminated, truncated, info = env.step(step)
            further = 1 + reach if start is None else np.nansum(np.abs(info["positions"] - start))
            if terminated or truncated or further <= reach or observation.tobytes() in seen:
                break
            reach = further
            seen.add(observation.tobytes())
        else:
            taken.append(action)
            if len(taken) == moves:
                return np.asarray(observation)
    return None


def random_goals(env: gym.Env[Any, Any], seeds: range, moves: int) -> NDArray[np.uint8]:
    goals = []
    for seed in seeds:
        if (goal := random_goal(env, seed, moves)) is None:
            raise InputError(f"No goal was found {moves} moves from the start of an episode. Lower --moves.")
        goals.append(goal)
    return np.array(goals)
