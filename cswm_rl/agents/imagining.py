"""A spell of PPO inside a world model."""

from pathlib import Path

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import configure

from cswm_rl.agents.algorithms import IN_IMAGINATION
from cswm_rl.agents.arms import Arm
from cswm_rl.agents.progress import StepBar
from cswm_rl.sb3 import ImaginedEnv
from cswm_rl.training.allocator import warm_allocator


def learn_in_imagination(arm: Arm, steps: int, seed: int, events: Path, earlier: BaseAlgorithm | None) -> BaseAlgorithm:
    with warm_allocator():
        learner = arm.learner(IN_IMAGINATION, ImaginedEnv(arm.run, IN_IMAGINATION.envs), seed=seed, device="cpu")
        if earlier:
            learner.policy.load_state_dict(earlier.policy.state_dict())
        learner.set_logger(configure(str(events), ["tensorboard"]))
        learner.learn(steps, StepBar(steps, "Imagining"))
        learner.logger.close()
    return learner
