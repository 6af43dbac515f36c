"""The ``agent`` verb."""

from contextlib import closing
from pathlib import Path
from typing import Any

import loky
from stable_baselines3.common.logger import configure

from cswm_data.schema import checked
from cswm_rl.agents.algorithms import choose_setup
from cswm_rl.agents.arms import Arm
from cswm_rl.agents.config import AgentConfig
from cswm_rl.agents.progress import CHECKPOINT, RECENT_EPISODES, Progress
from cswm_rl.agents.result_folder import ResultFolder
from cswm_rl.agents.schedules import CountHeldSteps, FadingEntropy
from cswm_rl.agents.scoring import save_and_score
from cswm_rl.agents.signals import AtariSignals
from cswm_rl.sb3.envs import playable_record
from cswm_rl.training.allocator import warm_allocator
from cswm_rl.training.crowding import making_way
from cswm_rl.training.hardware import pick_device, torch_threads
from cswm_rl.training.run_folder import EVENTS
from cswm_rl.training.seen import REAL_STEPS, total_steps


def train_agent(config: AgentConfig) -> dict[str, Any]:
    """Trains and scores an agent, and returns what ``cswm agent --json`` prints."""
    config = checked(config)
    record, workers = playable_record(config.run), config.workers or loky.cpu_count()
    out = config.out or Path("agents", f"{config.run.resolve().name}-{config.algo}-{config.features}")
    folder = ResultFolder(out, "agent", config)
    arm = Arm(config.run, config.features, config.readout, config.seed)
    setup = choose_setup(config.algo, config.run, record, arm.on_pixels, config.features == "nature")
    device = pick_device("cpu" if config.device == "auto" and not arm.on_pixels else config.device)

    # Idle threads spin, and on slots there is too little work to repay the cores that they take from the envs.
    with folder.writing() as here, warm_allocator(), torch_threads(None if arm.on_pixels else 1), making_way():
        if folder.result:
            return folder.result
        with closing(arm.envs(setup, config.sticky, workers, device)) as games:
            envs = arm.in_learners_units(AtariSignals(games) if record.env and record.env.atari else games, setup)
            steps = setup.whole_rollouts(config.steps)
            if (here / CHECKPOINT).exists():
                learner = setup.kind.load(here / CHECKPOINT, envs, device)
                if hasattr(learner, "learning_starts"):  # The replay buffer is not saved, and must fill again.
                    learner.learning_starts = learner.num_timesteps + setup.warm_up(steps - learner.num_timesteps)
            else:
                learner = arm.learner(
                    setup, envs, steps, seed=config.seed, device=device, stats_window_size=RECENT_EPISODES
                )
            done = learner.num_timesteps
            # SB3 seeds env i with seed + i, so agents of neighbouring seeds would otherwise share their envs.
            envs.seed(hash((config.seed, done)) % 2**30)
            learner.set_logger(configure(str(here / EVENTS), ["tensorboard"]))
            progress = Progress(here, steps, done)
            callbacks = [CountHeldSteps(setup), progress, FadingEntropy(setup)]
            learner.learn(max(0, steps - done), callbacks, reset_num_timesteps=False)
            learner.logger.close()
        seconds, agent = progress.seconds, arm.pixel_agent(setup, learner)
        setattr(agent, REAL_STEPS, arm.steps_before | {f"agent {folder.identity}": learner.num_timesteps})
        folder.finish(
            save_and_score(agent, config.run, here, config.episodes, config.seed, config.sticky, workers)
            | {"steps": learner.num_timesteps, "steps_before": total_steps(arm.steps_before), "seconds": seconds}
        )
        (here / CHECKPOINT).unlink()
    return folder.result
