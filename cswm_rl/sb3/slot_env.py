"""A VecEnv that observes slots in place of pixels."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from cswm_rl.models.world_model import WorldModel
from cswm_rl.runs.run import Run, RunLike
from cswm_rl.sb3.readouts.lane import Lane


def slot_space(model: WorldModel, more: int = 0) -> gym.spaces.Box:
    return gym.spaces.Box(-np.inf, np.inf, (model.spec.features + more,), np.float32)


class VecSlots(VecEnvWrapper):
    """Encodes each observation once, for an ``MlpPolicy``. A frozen extractor does so again in every epoch.

    ``model`` takes the place of the run's own. A ``lane``'s features follow the slots.
    """

    def __init__(
        self,
        venv: VecEnv,
        run: RunLike,
        *,
        same_env: bool = True,
        device: Any = "cpu",
        model: WorldModel | None = None,
        lane: Lane | None = None,
    ) -> None:
        run = Run.of(run)
        run.view.require(venv.observation_space, same_env, run.record.is_playable)
        self._model, self._lane = (model or run.load_model()).to(device), lane
        super().__init__(venv, observation_space=slot_space(self._model, lane.features if lane else 0))

    def reset(self) -> NDArray[np.float32]:
        return self._encode(self.venv.reset())

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        for info in infos:
            if "terminal_observation" in info:
                info["terminal_observation"] = self._encode(info["terminal_observation"][None])[0]
        return self._encode(observations), rewards, dones, infos

    def _encode(self, observations: Any) -> NDArray[np.float32]:
        slots = self._model.encode(observations).flatten(1).cpu()
        return (torch.cat([slots, self._lane(torch.from_numpy(observations))], dim=1) if self._lane else slots).numpy()
