"""Actions of any supported space, as an index from zero or as a flat vector."""

from math import prod
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformAction

from cswm_envs.errors import InputError
from cswm_envs.spec import ActionSpec

MAX_DISCRETE_ACTIONS = 65_536


def with_plain_actions(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """The env with a ``Discrete`` space that starts at zero, or with a flat float32 ``Box``."""
    space = env.action_space
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        flat = spaces.Box(space.low.ravel().astype(np.float32), space.high.ravel().astype(np.float32))
        return TransformAction(env, lambda action: np.array(action, space.dtype).reshape(space.shape), flat)
    if isinstance(space, spaces.Discrete):
        start = space.start
        return TransformAction(env, lambda index: int(index + start), spaces.Discrete(space.n))
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2), dtype=np.int8)
    if isinstance(space, spaces.MultiDiscrete):
        choices, first = space.nvec.ravel().tolist(), space.start
        if prod(choices) <= MAX_DISCRETE_ACTIONS:
            return TransformAction(
                env,
                lambda index: first + np.array(np.unravel_index(index, choices), first.dtype).reshape(first.shape),
                spaces.Discrete(prod(choices)),
            )
    raise InputError(
        f"The action space {env.action_space} is not supported. Wrap the env so that it has a float Box, or "
        f"a Discrete, MultiDiscrete or MultiBinary space of at most {MAX_DISCRETE_ACTIONS} actions."
    )


def action_spec(space: gym.Space[Any]) -> ActionSpec:
    """Describes the space of :func:`with_plain_actions`. A single possible action counts as none."""
    if isinstance(space, spaces.Discrete):
        return ActionSpec("discrete", int(space.n)) if space.n > 1 else ActionSpec("none")
    return ActionSpec("continuous", spaces.flatdim(space))
