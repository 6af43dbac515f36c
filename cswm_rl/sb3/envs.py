"""The env that a run's data came from, as an SB3 VecEnv."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from cswm_envs.build import make_frame_env, registry_entry
from cswm_envs.errors import InputError
from cswm_envs.wrappers import Stacked
from cswm_rl.sb3.matching import View
from cswm_rl.training.run_folder import read_record


def make_env(
    run: str | Path,
    n_envs: int = 1,
    seed: int | None = None,
    *,
    sticky: float | None = None,
    subprocesses: bool = False,
) -> VecEnv:
    """Envs whose uint8 ``[C, H, W]`` observations are made exactly as the run's training data was.

    Episodes are whole and rewards unclipped. ``sticky`` replaces the buffer's chance of a repeated action.
    ``subprocesses`` gives each env a process, and then the calling script needs a ``__main__`` guard.
    """
    record = read_record(run)
    settings, spec, stack, view = record.env, record.observation, record.recipe.stacking, View.of(record)
    if settings is None or record.actions.kind == "none":
        source = settings.id if settings else "data with no env"
        raise InputError(
            f"{run} was trained on {source}, which offers an agent no actions. Use a run from an env that does."
        )
    if n_envs < 1 or not 0 <= (sticky or 0) < 1:
        raise InputError(f"make_env needs n_envs >= 1 and 0 <= sticky < 1, but got {n_envs} and {sticky}.")
    spec = spec if sticky is None else replace(spec, sticky=sticky)
    entry = None if settings.atari else registry_entry(settings.id)

    def make_one() -> gym.Env[Any, Any]:
        env = Stacked(make_frame_env(settings, spec, entry), stack)
        view.label(env.observation_space)
        return Monitor(env)

    envs = (SubprocVecEnv if subprocesses else DummyVecEnv)([make_one] * n_envs)
    if seed is not None:
        # SB3 seeds env i with seed + i, so seeds 1 and 2 would otherwise share all envs but one.
        envs.seed(int(np.random.default_rng(seed).integers(2**30)))
    return envs
