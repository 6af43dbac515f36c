"""The ``imagine`` verb: rounds of real play, of training the world model, and of training the agent inside it."""

import json
import logging
from dataclasses import fields
from pathlib import Path
from typing import Any

import loky
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import configure

from cswm_data.buffer import Buffer
from cswm_data.config import CollectConfig
from cswm_data.files import replacing
from cswm_data.output import was_started
from cswm_data.schema import checked
from cswm_envs.build import registry_entry, with_whole_episodes
from cswm_rl.agents.algorithms import IN_IMAGINATION
from cswm_rl.agents.arms import Arm
from cswm_rl.agents.collecting import collect
from cswm_rl.agents.config import ImagineConfig
from cswm_rl.agents.progress import StepBar
from cswm_rl.agents.result_folder import LEARNER, PLAYED, ROUND_RUN, ResultFolder, round_folder
from cswm_rl.agents.scoring import AGENT, save_and_score
from cswm_rl.sb3 import ImaginedEnv
from cswm_rl.sb3.envs import playable_record
from cswm_rl.training.allocator import warm_allocator
from cswm_rl.training.config import TrainConfig
from cswm_rl.training.crowding import making_way
from cswm_rl.training.hardware import pick_device, torch_threads
from cswm_rl.training.heads import require_actions
from cswm_rl.training.initial_weights import ENCODER_FIELDS, TRANSITION_FIELDS
from cswm_rl.training.presets import WITH_TEMPERATURE
from cswm_rl.training.run_folder import EVENTS, RunRecord
from cswm_rl.training.seen import REAL_STEPS, steps_behind, total_steps
from cswm_rl.training.sources import find_buffers, require_unchanged
from cswm_rl.training.train import train

log = logging.getLogger(__name__)

RETRAINING_RATE = 0.5  # Of the run's own. The slots should move little, since the agent has learned on them.
LEAST_EPISODES = 4  # So that one can be held out.


def _imagine(config: ImagineConfig, run: Path, folder: Path, earlier: BaseAlgorithm | None, seed: int) -> BaseAlgorithm:
    """Trains the earlier learner on in the run's imagination, and leaves it and its agent in ``folder``."""
    if (folder / LEARNER).exists():
        return PPO.load(folder / LEARNER, device="cpu")
    arm, steps = Arm(run, "frozen", "flat", seed), IN_IMAGINATION.whole_rollouts(config.imagined_steps)
    envs = arm.in_learners_units(ImaginedEnv(run, IN_IMAGINATION.envs), IN_IMAGINATION)
    learner = arm.learner(IN_IMAGINATION, envs, steps, seed=seed, device="cpu")
    if earlier:
        learner.policy.load_state_dict(earlier.policy.state_dict())
    learner.set_logger(configure(str(folder / EVENTS), ["tensorboard"]))
    learner.learn(steps, StepBar(steps, "Imagining"))
    learner.logger.close()
    agent = arm.pixel_agent(IN_IMAGINATION, learner)
    setattr(agent, REAL_STEPS, arm.steps_before)
    for name, saved in ((AGENT, agent), (LEARNER, learner)):
        with replacing(folder / name) as temporary:
            saved.save(temporary)
    return learner


def _play(config: ImagineConfig, record: RunRecord, agent: Path, out: Path, seed: int) -> Buffer:
    env = record.env
    assert env
    env = with_whole_episodes(env, None if env.atari else registry_entry(env.id))
    longest = max(1, config.collect_steps // LEAST_EPISODES)
    options = CollectConfig(
        env.id,
        out,
        steps=config.collect_steps,
        seed=seed,
        workers=config.workers,
        policy=str(agent),
        explore=config.explore,
        sticky=record.observation.sticky,
        max_episode_steps=min(env.max_episode_steps or longest, longest),
        pixels=None if env.atari else env.pixels,
        env_kwargs=json.dumps(env.kwargs),
        resume=was_started(out),
        planes=None if env.atari else env.planes,
        pixel_range=env.pixel_range,
    )
    return Buffer(collect(options))


def _retrain(config: ImagineConfig, record: RunRecord, run: Path, buffers: list[Buffer], out: Path, seed: int) -> Path:
    """By the first run's recipe, but for the length, the rate and the seed. The shape comes with ``init``."""
    recipe = record.recipe
    settings = {each.name: getattr(recipe, each.name) for each in fields(recipe) if hasattr(TrainConfig, each.name)}
    settings = {name: value for name, value in settings.items() if name not in (*ENCODER_FIELDS, *TRANSITION_FIELDS)}
    settings |= {
        "steps": config.train_steps,
        "epochs": None,
        "seed": seed,
        "learning_rate": RETRAINING_RATE * recipe.learning_rate,
        "temperature": recipe.temperature if recipe.objective in WITH_TEMPERATURE else None,
        "augment_per": recipe.augment_per if recipe.augment else None,
    }
    paths = tuple(buffer.path for buffer in buffers)
    return train(
        TrainConfig(
            paths, out, preset=record.preset, init=run, device=config.device, resume=was_started(out), **settings
        )
    )


def imagine(config: ImagineConfig) -> dict[str, Any]:
    """Trains and scores an agent, and returns what ``cswm imagine --json`` prints."""
    config = checked(config)
    record, out = playable_record(config.run), config.out or Path("agents", f"{config.run.resolve().name}-imagined")
    pick_device(config.device)
    require_actions(config.run)
    run, buffers, played = config.run, find_buffers(config.run, record), []
    folder = ResultFolder(out, "imagine", config, [buffer.path for buffer in buffers])
    require_unchanged(buffers, record, run)
    with folder.writing() as work, making_way():
        if folder.result:
            return folder.result
        learner = None
        for number in range(config.rounds + 1):
            here, seed = round_folder(work, number), hash((config.seed, number)) % 2**32
            if number:
                buffers.append(_play(config, record, round_folder(work, number - 1) / AGENT, here / PLAYED, seed))
                played.append(float(buffers[-1].column("rewards").mean()))
                log.info("Round %d of %d: %.4f reward a step in real play.", number, config.rounds, played[-1])
                run = _retrain(config, record, run, buffers, here / ROUND_RUN, seed)
            with warm_allocator():
                learner = _imagine(config, run, here, learner, seed)
        agent, workers = PPO.load(here / AGENT, device="cpu"), config.workers or loky.cpu_count()
        with warm_allocator(), torch_threads(1):
            scores = save_and_score(agent, run, work, config.episodes, config.seed, None, workers)
        steps = {"steps": config.rounds * config.collect_steps, "steps_before": total_steps(steps_behind(config.run))}
        last_run = round_folder(out, config.rounds) / ROUND_RUN
        folder.finish(scores | steps | {"reward_a_step_by_round": played, "run": str(last_run)})
    return folder.result
