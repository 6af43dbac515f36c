"""The ``agent`` verb."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import loky
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecEnv

from cswm_data.schema import checked
from cswm_envs.errors import InputError
from cswm_rl.agents.algorithms import Setup, choose_setup
from cswm_rl.agents.arms import Arm
from cswm_rl.agents.config import AgentConfig
from cswm_rl.agents.earlier import EarlierAgent
from cswm_rl.agents.progress import CHECKPOINT, RECENT_EPISODES, Progress
from cswm_rl.agents.result_folder import ResultFolder
from cswm_rl.agents.schedules import CountHeldSteps, FadingEntropy
from cswm_rl.agents.scoring import save_and_score
from cswm_rl.agents.settings import recorded, with_settings
from cswm_rl.agents.signals import AtariSignals
from cswm_rl.parts.building import all_options
from cswm_rl.parts.finding import with_names
from cswm_rl.runs.record import EVENTS
from cswm_rl.runs.run import Run
from cswm_rl.runs.seen import REAL_STEPS, total_steps
from cswm_rl.runtime.allocator import warm_allocator
from cswm_rl.runtime.crowding import making_way
from cswm_rl.runtime.hardware import pick_device, torch_threads


def completed(config: AgentConfig) -> AgentConfig:
    """With the usual algorithm and features spelled out, and the read-out's options checked."""
    if config.readout_options and config.readout:
        all_options("readout", "flat" if config.readout == "lane" else str(config.readout), config.readout_options)
    return config if config.init else replace(config, algo=config.algo or "ppo", features=config.features or "frozen")


def _new_learner(
    config: AgentConfig, arm: Arm, setup: Setup, envs: VecEnv, steps: int, device: torch.device
) -> BaseAlgorithm:
    try:
        window = config.algo_options.get("stats_window_size", RECENT_EPISODES)
        return arm.learner(setup, envs, steps, seed=config.seed, device=device, stats_window_size=window)
    except (AssertionError, TypeError, ValueError) as error:
        if isinstance(error, InputError) or not (config.algo_options or config.n_envs):
            raise
        raise InputError(f"{setup.kind.__name__} refuses these settings: {error}") from error


def _resumed_learner(checkpoint: Path, setup: Setup, envs: VecEnv, steps: int, device: torch.device) -> BaseAlgorithm:
    learner = setup.kind.load(checkpoint, envs, device)
    if hasattr(learner, "learning_starts"):  # The replay buffer is not saved, and must fill again.
        learner.learning_starts = learner.num_timesteps + setup.warm_up(steps - learner.num_timesteps)
    return learner


def train_agent(config: AgentConfig, callback: BaseCallback | list[BaseCallback] | None = None) -> dict[str, Any]:
    """Trains and scores an agent, and returns what ``cswm agent --json`` prints.

    ``callback`` is as in SB3's ``learn``. With a fixed encoder, the model that it meets observes slots.
    """
    config = checked(with_names(config, but=["lane"]))
    run, workers = Run(config.run), config.workers or loky.cpu_count()
    world, earlier = run.world, EarlierAgent(config.init, run) if config.init else None
    config = completed(earlier.as_defaults(config) if earlier else config)
    assert config.algo and config.features
    name = (
        f"{earlier.file.resolve().parent.name}-on"
        if earlier
        else f"{run.path.resolve().name}-{config.algo}-{config.features}"
    )
    folder = ResultFolder(config.out or Path("agents", name), "agent", run, config, [earlier.file] if earlier else [])
    readout = str(config.readout) if config.readout else None
    arm = Arm(run, config.features, readout, config.seed, config.readout_options, earlier)
    setup = choose_setup(config.algo, run, arm.on_pixels, config.features == "nature")
    setup = with_settings(setup._replace(policy=setup.policy | earlier.network) if earlier else setup, config)
    steps = setup.whole_rollouts(config.steps)
    device = pick_device("cpu" if config.device == "auto" and not arm.on_pixels else config.device)
    # Idle threads spin, and on slots there is too little work to repay the cores that they take from the envs.
    with folder.writing() as here, warm_allocator(), torch_threads(None if arm.on_pixels else 1), making_way():
        if folder.result:
            return folder.result
        with closing(arm.envs(setup, config.sticky, workers, device)) as games:
            envs = arm.in_learners_units(AtariSignals(games) if world.env.atari else games, setup)
            if (here / CHECKPOINT).exists():
                learner = _resumed_learner(here / CHECKPOINT, setup, envs, steps, device)
            else:
                learner = _new_learner(config, arm, setup, envs, steps, device)
                if earlier:
                    earlier.teach(learner)
            done = learner.num_timesteps
            # SB3 seeds env i with seed + i, so agents of neighbouring seeds would otherwise share their envs.
            envs.seed(hash((config.seed, done + (total_steps(earlier.real_steps) or 1 if earlier else 0))) % 2**30)
            learner.set_logger(configure(str(here / EVENTS), ["tensorboard"]))
            progress, theirs = Progress(here, steps, done), callback if isinstance(callback, list) else [callback]
            callbacks = [CountHeldSteps(setup), progress, FadingEntropy(setup), *filter(None, theirs)]
            learner.learn(max(0, steps - done), callbacks, reset_num_timesteps=False)
            learner.logger.close()
        seconds, agent = progress.seconds, arm.pixel_agent(setup, learner, config.sticky)
        setattr(agent, REAL_STEPS, arm.steps_before | {f"agent {folder.identity}": learner.num_timesteps})
        scores = save_and_score(agent, world.with_sticky(config.sticky), here, config.episodes, config.seed, workers)
        counts = {"steps": learner.num_timesteps, "steps_before": total_steps(arm.steps_before)}
        folder.finish(scores | counts | {"seconds": seconds, "settings": recorded(setup)})
        (here / CHECKPOINT).unlink()
    return folder.result
