"""Holding a user's env to Gymnasium's interface, with errors that say which part it breaks."""

import inspect
from typing import Any

import gymnasium as gym
import numpy as np

from cswm_envs.errors import InputError

LARGEST_NUMBER = float(np.finfo(np.float32).max)


def _shown(result: Any) -> str:
    return f"{len(result)} values" if isinstance(result, tuple | list) else f"one {type(result).__name__}"


def checked_reward(reward: Any, source: object) -> float:
    value = np.asarray(reward)
    if value.size != 1 or value.dtype.kind not in "biuf" or not abs(number := float(value.item())) <= LARGEST_NUMBER:
        raise InputError(f"{source} gave the reward {reward!r}. A reward must be one finite number.")
    return number


class Contract(gym.Wrapper[Any, Any, Any, Any]):
    """Passes on what the env returns, once it has the right form."""

    def __init__(self, env: gym.Env[Any, Any], name: str) -> None:
        super().__init__(env)
        self._name = name
        try:
            inspect.signature(env.unwrapped.reset).bind(seed=None, options=None)
        except TypeError as error:
            raise InputError(f"{name} has old Gym's reset. Write it as reset(*, seed=None, options=None).") from error

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result: Any = self.env.reset(seed=seed, options=options)
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict)):
            raise InputError(
                f"The reset of {self._name} returned {_shown(result)}, as old Gym's did. "
                "It must return the observation and an info dict."
            )
        return result[0], result[1]

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result: Any = self.env.step(action)
        if not (isinstance(result, tuple | list) and len(result) == 5 and isinstance(result[4], dict)):
            raise InputError(
                f"The step of {self._name} returned {_shown(result)}. "
                "It must return the observation, reward, terminated, truncated and an info dict."
            )
        observation, reward, terminated, truncated, info = result
        if np.size(terminated) != 1 or np.size(truncated) != 1:
            raise InputError(f"The step of {self._name} must give terminated and truncated as one bool each.")
        return observation, checked_reward(reward, self._name), bool(terminated), bool(truncated), info
