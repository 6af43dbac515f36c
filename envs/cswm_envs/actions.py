"""Actions of any supported space, as an index from zero or as a flat vector."""

from math import prod
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformAction
from numpy.typing import NDArray

from cswm_envs.errors import InputError
from cswm_envs.spec import MAX_DISCRETE_ACTIONS, ActionSpec


class PlainActions:
    """Converts between an env's own actions and those of a ``Discrete`` from zero or a flat float32 ``Box``."""

    def __init__(self, own: gym.Space[Any]) -> None:
        self._own: Any = (
            spaces.MultiDiscrete(np.full(own.shape, 2), np.int8) if isinstance(own, spaces.MultiBinary) else own
        )
        self._choices: list[int] = []
        self.space: gym.Space[Any]
        if isinstance(own, spaces.Box) and np.issubdtype(own.dtype, np.floating):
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

    def to_own(self, action: Any) -> Any:
        own = self._own
        if not self._choices:
            return np.array(action, own.dtype).reshape(own.shape)
        if isinstance(own, spaces.Discrete):
            return int(action + own.start)
        return own.start + np.array(np.unravel_index(action, self._choices), own.dtype).reshape(own.shape)

    def of_rows(self, own_actions: Any) -> NDArray[Any]:
        """The plain form of a sequence of the env's own actions."""
        rows = np.reshape(own_actions, (len(own_actions), -1))
        if not self._choices:
            return rows.astype(np.float32)
        try:
            return np.asarray(np.ravel_multi_index(tuple((rows - np.ravel(self._own.start)).T), self._choices))
        except (TypeError, ValueError) as error:
            raise InputError(f"The actions {np.unique(rows).tolist()} are not all in {self._own}.") from error


def with_plain_actions(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    plain = PlainActions(env.action_space)
    return TransformAction(env, plain.to_own, plain.space)
