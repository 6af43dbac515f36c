"""A VecEnv that observes slots in place of pixels."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from cswm_rl.models.world_model import WorldModel
from cswm_rl.sb3.matching import View
from cswm_rl.training.run_folder import load, read_record


def slot_space(model: WorldModel) -> gym.spaces.Box:
    return gym.spaces.Box(-np.inf, np.inf, (model.spec.features,), np.float32)


class VecSlots(VecEnvWrapper):
    """Encodes each observation once, for an ``MlpPolicy``. A frozen extractor does so again in every epoch.

    ``model`` takes the place of the run's own.
    """

    def __init__(
        self,
        venv: VecEnv,
        run: str | Path,
        *,
        same_env: bool = True,
        device: Any = "cpu",
        model: WorldModel | None = None,
    ) -> None:
        View.of(read_record(run)).require(venv.observation_space, same_env)
        self._model = (model or load(run)).to(device)
        super().__init__(venv, observation_space=slot_space(self._model))

    def reset(self) -> NDArray[np.float32]:
        return self._encode(self.venv.reset())

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        for info in infos:
            if "terminal_observation" in info:
                info["terminal_observation"] = self._encode(info["terminal_observation"][None])[0]
        return self._encode(observations), rewards, dones, infos

    def _encode(self, observations: Any) -> NDArray[np.float32]:
        return self._model.encode(observations).flatten(1).cpu().numpy()
