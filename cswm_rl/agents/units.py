"""A learner acts from -1 to 1 and meets rewards of about that size. The saved agent acts in the env's own units."""

from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from cswm_envs.errors import InputError
from cswm_rl.models.units import RewardScale
from cswm_rl.sb3.imagined_env import LEFT_THE_DATA


def require_bounds(space: Space[Any]) -> None:
    if isinstance(space, spaces.Box) and not space.is_bounded():
        raise InputError(
            f"The env's actions, {space}, have no bounds, which Stable-Baselines3 needs. "
            "Give its Box finite ones, and collect again."
        )


def _middle_and_reach(space: spaces.Box) -> tuple[Any, Any]:
    low, high = space.low.astype(np.float64), space.high.astype(np.float64)
    return (high + low) / 2, np.where(high > low, (high - low) / 2, 1)


class UnitActions(VecEnvWrapper):
    """Actions from -1 to 1 span ``own``."""

    def __init__(self, venv: VecEnv, own: spaces.Box) -> None:
        super().__init__(venv, action_space=spaces.Box(-1, 1, own.shape))
        self._own, (self._middle, self._reach) = own, _middle_and_reach(own)

    def reset(self) -> Any:
        return self.venv.reset()

    def step_async(self, actions: Any) -> None:
        self.venv.step_async((self._middle + self._reach * actions).clip(self._own.low, self._own.high).astype("f"))

    def step_wait(self) -> VecEnvStepReturn:
        return self.venv.step_wait()


def to_env_units(agent: BaseAlgorithm, own: spaces.Box) -> None:
    """Folds the scaling into the last layer, so the agent stays a stock one. SAC scales by its space alone."""
    for part in (agent, *agent.policy.modules()):
        if hasattr(part, "action_space"):
            part.action_space = own
    _fold(agent, *_middle_and_reach(own))


def from_env_units(agent: BaseAlgorithm, own: spaces.Box) -> None:
    """Makes the weights a learner's again."""
    middle, reach = _middle_and_reach(own)
    _fold(agent, -middle / reach, 1 / reach)


def _fold(agent: BaseAlgorithm, shift: Any, factor: Any) -> None:
    if isinstance(policy := agent.policy, ActorCriticPolicy) and not policy.squash_output:
        shift, factor = (torch.tensor(each).to(policy.log_std) for each in (shift, factor))
        weight, bias = (each.detach() for each in policy.action_net.parameters())
        weight.mul_(factor[:, None])
        bias.mul_(factor).add_(shift)
        policy.log_std.detach().add_(factor.log())


class UnitRewards(VecEnvWrapper):
    """Scales rewards in a way that leaves the best policy as it was.

    Taking the centre off every step would change what ending early is worth, so a termination gives up the
    discounted rest of it at once.
    """

    def __init__(self, venv: VecEnv, scale: RewardScale, discount: float) -> None:
        super().__init__(venv)
        self._centre, self._spread = (
            scale.centre * (discount < 1),
            scale.spread,
        )  # With no discount the rest is endless.
        self._rest = self._centre * discount / (1 - discount) if self._centre else 0.0

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self._spread = self._spread or float(np.abs(rewards).max())  # If the data had no reward, the first sets it.
        centred = rewards - np.float64(self._centre)
        for env in np.flatnonzero(dones):
            if not (infos[env].get("TimeLimit.truncated") or infos[env].get(LEFT_THE_DATA)):
                centred[env] -= self._rest
        return observations, (centred / (self._spread or 1)).astype(np.float32), dones, infos
