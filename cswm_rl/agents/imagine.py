"""The ``imagine`` verb: rounds of real play, of training the world model, and of training the agent inside it."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import loky
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import configure

from cswm_data.buffer import Buffer
from cswm_data.config import CollectConfig
from cswm_data.files import replacing
from cswm_data.schema import checked
from cswm_rl.agents.algorithms import IN_IMAGINATION
from cswm_rl.agents.arms import Arm
from cswm_rl.agents.collecting import collect
from cswm_rl.agents.config import ImagineConfig
from cswm_rl.agents.progress import StepBar
from cswm_rl.agents.scoring import AGENT, FILM, save_and_score
from cswm_rl.sb3 import ImaginedEnv
from cswm_rl.sb3.envs import playable_record
from cswm_rl.training.allocator import warm_allocator
from cswm_rl.training.config import ObjectiveName, TrainConfig
from cswm_rl.training.hardware import pick_device, torch_threads
from cswm_rl.training.heads import require_actions
from cswm_rl.training.result_folder import ResultFolder
from cswm_rl.training.run_folder import EVENTS, RunRecord
from cswm_rl.training.sources import find_buffers
from cswm_rl.training.train import train

log = logging.getLogger(__name__)

LEARNER = "learner.zip"
RETRAINING_RATE = 0.5  # Of the run's own. The slots should move little, since the agent has learned on them.
LEAST_EPISODES = 4  # So that one can be held out.


def _imagine(config: ImagineConfig, run: Path, folder: Path, earlier: BaseAlgorithm | None, seed: int) -> BaseAlgorithm:
    """Trains the earlier learner on in the run's imagination, and leaves it and its agent in ``folder``."""
    if (folder / LEARNER).exists():
        return PPO.load(folder / LEARNER, device="cpu")
    arm, envs = Arm(run, "frozen", "flat", seed), ImaginedEnv(run, IN_IMAGINATION.envs)
    learner = arm.learner(IN_IMAGINATION, envs, seed=seed, device="cpu")
    if earlier:
        learner.policy.load_state_dict(earlier.policy.state_dict())
    learner.set_logger(configure(str(folder / EVENTS), ["tensorboard"]))
    learner.learn(config.imagined_steps, StepBar(config.imagined_steps, "Imagining"))
    learner.logger.close()
    for name, agent in ((AGENT, arm.pixel_agent(IN_IMAGINATION, learner)), (LEARNER, learner)):
        with replacing(folder / name) as temporary:
            agent.save(temporary)
    return learner


def _play(config: ImagineConfig, record: RunRecord, agent: Path, out: Path, seed: int) -> Buffer:
    env = record.env
    assert env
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
        resume=True,
    )
    return Buffer(collect(options))


def imagine(config: ImagineConfig) -> dict[str, Any]:
    """Trains and scores an agent, and returns what ``cswm imagine --json`` prints."""
    config = checked(config)
    record, out = playable_record(config.run), config.out or Path("agents", f"{config.run.resolve().name}-imagined")
    folder = ResultFolder(out, "imagine", config, (AGENT, FILM, "round-[0-9]*"))
    pick_device(config.device)
    require_actions(config.run)
    run, buffers, played = config.run, find_buffers(config.run, record), []
    steps_before = sum(buffer.transitions for buffer in buffers)
    with folder.claimed():
        if folder.result:
            return folder.result
        learner = None
        for number in range(config.rounds + 1):
            here, seed = out / f"round-{number}", hash((config.seed, number)) % 2**32
            here.mkdir(exist_ok=True)
            if number:
                buffers.append(_play(config, record, out / f"round-{number - 1}" / AGENT, here / "play.h5", seed))
                played.append(float(buffers[-1].column("rewards").mean()))
                log.info("Round %d of %d: %.4f reward a step in real play.", number, config.rounds, played[-1])
                paths, rate = tuple(buffer.path for buffer in buffers), RETRAINING_RATE * record.recipe.learning_rate
                options = TrainConfig(
                    paths, here / "run", preset=record.preset, init=run, steps=config.train_steps, seed=seed
                )
                run = train(
                    replace(
                        options,
                        objective=cast(ObjectiveName, record.recipe.objective),
                        learning_rate=rate,
                        device=config.device,
                        resume=True,
                    )
                )
            with warm_allocator():
                learner = _imagine(config, run, here, learner, seed)
        agent, workers = PPO.load(here / AGENT, device="cpu"), config.workers or loky.cpu_count()
        with warm_allocator(), torch_threads(1):
            scores = save_and_score(agent, run, out, config.episodes, config.seed, None, workers)
        steps = {"steps": config.rounds * config.collect_steps, "steps_before": steps_before}
        folder.finish(scores | steps | {"reward_a_step_by_round": played, "run": str(run)})
    return folder.result
