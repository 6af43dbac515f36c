"""What an Atari agent learns from, as in Mnih et al. (2015). Scores stay unclipped and of whole games."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn


class AtariSignals(VecEnvWrapper):
    """Rewards become their signs, and a lost life ends the learner's episode while the game goes on."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self._lives = np.zeros(self.num_envs, int)

    def reset(self) -> Any:
        self._lives[:] = 0
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        lives = np.array([info["lives"] for info in infos])
        lost, self._lives = lives < self._lives, np.where(dones, 0, lives)
        return observations, np.sign(rewards), dones | lost, infos
