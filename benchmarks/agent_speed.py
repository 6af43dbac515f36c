"""Steps a second of PPO on Pong, learning included."""

import time
from pathlib import Path
from typing import Any

import ale_py
import gymnasium as gym
import numpy as np
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

import cswm_rl
from benchmarks import buffers
from benchmarks.measure import alone, header, ratio, row, seconds_per_call
from cswm_rl.agents.algorithms import NATURE_PPO
from cswm_rl.sb3 import ImaginedEnv


def standard_ppo() -> float:
    """SB3 as its own docs use it: the Nature CNN on four grey frames of 84x84."""
    gym.register_envs(ale_py)
    envs = VecFrameStack(make_atari_env("PongNoFrameskip-v4", NATURE_PPO.envs), 4)
    agent, start = NATURE_PPO.build("CnnPolicy", envs, {}, 3000, device="cpu"), time.perf_counter()
    return agent.learn(3000).num_timesteps / (time.perf_counter() - start)


def our_agent(run: Path, features: Any, steps: int) -> float:
    config = cswm_rl.AgentConfig(
        run, buffers.FOLDER / "timed", features=features, steps=steps, episodes=1, overwrite=True
    )
    result = cswm_rl.train_agent(config)
    return float(result["steps"] / result["seconds"])


def main() -> None:
    run, standard = buffers.barely_trained("keypoint"), alone(standard_ppo)
    header("PPO on Pong", "Steps a second", "Ratio")
    row("SB3's Nature CNN, 4x84x84", f"{standard:,.0f}", "")
    for features, steps in (("frozen", 40_000), ("finetune", 4000), ("nature", 4000)):
        speed = alone(our_agent, run, features, steps)
        row(f"`cswm agent --features {features}`", f"{speed:,.0f}", ratio(speed, standard))
    envs = ImaginedEnv(run)
    envs.reset()
    actions = np.zeros(envs.num_envs, int)
    row(
        "`ImaginedEnv` alone, with no agent", f"{envs.num_envs / seconds_per_call(lambda: envs.step(actions)):,.0f}", ""
    )
