"""The env that a run's data came from, as an SB3 VecEnv."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from cswm_envs.build import make_frame_env, registry_entry, with_whole_episodes
from cswm_envs.errors import InputError
from cswm_envs.wrappers import FrameSkip, Stacked
from cswm_rl.sb3.matching import View
from cswm_rl.sb3.parallel import ParallelEnvs
from cswm_rl.training.run_folder import RunRecord, read_record


def playable_record(run: str | Path) -> RunRecord:
    record = read_record(run)
    if not record.is_playable:
        source = record.env.id if record.env else "data with no env"
        raise InputError(
            f"{run} was trained on {source}, which offers an agent no actions. Use a run from an env that does."
        )
    return record


def _env_maker(run: str | Path, sticky: float | None) -> Callable[[], gym.Env[Any, Any]]:
    record = playable_record(run)
    settings, stack, view = record.env, record.recipe.stacking, View.of(record)
    assert settings
    if not 0 <= (sticky or 0) < 1:
        raise InputError(f"sticky must be at least 0 and below 1, not {sticky}.")
    spec = record.observation if sticky is None else replace(record.observation, sticky=sticky)
    entry = None if settings.atari else registry_entry(settings.id)

    def make() -> gym.Env[Any, Any]:
        env = Stacked(make_frame_env(with_whole_episodes(settings, entry), spec, entry), stack)
        view.label(env.observation_space)
        return env

    return make


def single_env(run: str | Path, sticky: float | None = None, render_mode: str | None = None) -> gym.Env[Any, Any]:
    """One of :func:`make_env`'s envs, which Gymnasium knows as ``cswm/Run-v0``. It renders in any case."""
    return _env_maker(run, sticky)()


def make_env(
    run: str | Path,
    n_envs: int = 1,
    seed: int | None = None,
    *,
    sticky: float | None = None,
    hold: int = 1,
    workers: int = 1,
    wrapper: Callable[[VecEnv], VecEnv] | None = None,
) -> VecEnv:
    """Envs whose uint8 ``[C, H, W]`` observations are made exactly as the run's training data was.

    Episodes are whole and rewards unclipped. ``sticky`` replaces the buffer's chance of a repeated action.
    ``hold`` makes each step that many of the env's, with one action. ``workers`` is the number of processes that share
    the envs, the calling one included. Each applies ``wrapper`` to its own share, so that they also share its work.
    """
    make = _env_maker(run, sticky)
    if min(n_envs, hold, workers) < 1:
        raise InputError(f"make_env needs n_envs, hold and workers of 1 or more, but got {n_envs}, {hold}, {workers}.")

    def make_several(count: int) -> VecEnv:
        share = DummyVecEnv([lambda: Monitor(FrameSkip(make(), hold))] * count)
        return wrapper(share) if wrapper else share

    workers = min(workers, n_envs)
    envs = ParallelEnvs(make_several, n_envs, workers) if workers > 1 else make_several(n_envs)
    if seed is not None:
        # SB3 seeds env i with seed + i, so seeds 1 and 2 would otherwise share all envs but one.
        envs.seed(int(np.random.default_rng(seed).integers(2**30)))
    return envs
