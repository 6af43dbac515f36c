"""Actions of any supported space, as an index from zero or as a flat vector."""

from math import prod
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformAction
from numpy.typing import NDArray

from cswm_envs.contract import LARGEST_NUMBER
from cswm_envs.errors import InputError
from cswm_envs.spec import MAX_DISCRETE_ACTIONS, ActionSpec, Bounds


class PlainActions:
    """Converts between an env's own actions and those of a ``Discrete`` from zero or a flat float32 ``Box``."""

    def __init__(self, own: gym.Space[Any]) -> None:
        self._own: Any = (
            spaces.MultiDiscrete(np.full(own.shape, 2), np.int8) if isinstance(own, spaces.MultiBinary) else own
        )
        self._choices: list[int] = []
        self.space: gym.Space[Any]
        if isinstance(own, spaces.Box) and np.issubdtype(own.dtype, np.floating):
            with np.errstate(over="ignore"):
                self.space = spaces.Box(own.low.ravel().astype(np.float32), own.high.ravel().astype(np.float32))
            return
        if isinstance(self._own, spaces.Discrete | spaces.MultiDiscrete):
            self._choices = np.ravel(own.n if isinstance(own, spaces.Discrete) else self._own.nvec).tolist()  # type: ignore[union-attr]
        if not self._choices or prod(self._choices) > MAX_DISCRETE_ACTIONS:
            raise InputError(
                f"The action space {own} is not supported. Wrap the env so that it has a float Box, or "
                f"a Discrete, MultiDiscrete or MultiBinary space of at most {MAX_DISCRETE_ACTIONS} actions."
            )
        self.space = spaces.Discrete(prod(self._choices))

    @property
    def spec(self) -> ActionSpec:
        """A single possible action counts as none."""
        if not self._choices:
            return ActionSpec("continuous", spaces.flatdim(self.space))
        return ActionSpec("discrete", prod(self._choices)) if prod(self._choices) > 1 else ActionSpec("none")

    @property
    def bounds(self) -> Bounds | None:
        if not isinstance(self.space, spaces.Box):
            return None
        low, high = (
            [float(end) if np.isfinite(end) else None for end in ends] for ends in (self.space.low, self.space.high)
        )
        return low, high

    def to_own(self, action: Any) -> Any:
        own = self._own
        if not self._choices:
            # Rounding to float32 may have carried an action at a bound past it.
            return np.clip(self.of_rows([action]).reshape(own.shape), own.low, own.high).astype(own.dtype)
        if isinstance(own, spaces.Discrete):
            return int(action + own.start)
        return own.start + np.array(np.unravel_index(action, self._choices), own.dtype).reshape(own.shape)

    def of_rows(self, own_actions: Any) -> NDArray[Any]:
        """The plain form of a sequence of the env's own actions."""
        rows = np.reshape(own_actions, (len(own_actions), -1))
        width = len(self._choices) or spaces.flatdim(self.space)
        if rows.dtype.kind not in "biuf" or rows.shape[1] != width:
            raise InputError(f"Actions of {rows.shape[1]} {rows.dtype} numbers are not in {self._own}.")
        if not np.abs(rows).max() <= LARGEST_NUMBER:
            raise InputError("An action is NaN or infinite. Every action must be finite.")
        if not self._choices:
            return rows.astype(np.float32)
        # SB3 gives MultiBinary actions as floats.
        indices = rows.astype(np.int64) - np.ravel(self._own.start)
        if (rows != rows.astype(np.int64)).any() or (indices < 0).any() or (indices >= self._choices).any():
            raise InputError(f"The actions {np.unique(rows)} are not all in {self._own}.")
        return np.asarray(np.ravel_multi_index(tuple(indices.T), self._choices))


def plain_space(spec: ActionSpec, bounds: Bounds | None) -> gym.Space[Any]:
    """The space of stored actions."""
    if spec.kind != "continuous":
        return spaces.Discrete(max(1, spec.size))
    low, high = np.array(bounds or [[None] * spec.size] * 2, np.float32)
    return spaces.Box(np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high))


def with_plain_actions(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    plain = PlainActions(env.action_space)
    return TransformAction(env, plain.to_own, plain.space)
