"""SB3's algorithms, with the settings that ``cswm agent`` gives them."""

from math import prod
from typing import Any, NamedTuple

from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.utils import LinearSchedule
from torch import nn

from cswm_envs.errors import InputError
from cswm_envs.spec import ActionSpec
from cswm_rl.agents.config import Algorithm
from cswm_rl.runs.run import Run
from cswm_rl.sb3.optimiser import MuonAndAdam

PIXEL_REPLAY, REPLAY_BYTES = 50_000, 2_300_000_000  # At most, in transitions and in memory.


class Setup(NamedTuple):
    kind: type[BaseAlgorithm]
    envs: int
    learning_rate: float
    options: dict[str, Any]
    policy: dict[str, Any]
    hold: int = 1
    """The steps for which the learner holds each action. The finished agent chooses at every step."""

    @property
    def rollout(self) -> int:
        """The env's steps from one update to the next."""
        return int(self.envs * self.hold * self.options.get("n_steps", self.options.get("train_freq", 1)))

    @property
    def discount(self) -> float:
        return float(self.options.get("gamma", 0.99))

    def whole_rollouts(self, steps: int) -> int:
        return -(-steps // self.rollout) * self.rollout

    def warm_up(self, steps: int) -> int:
        """The steps before a replay buffer is first used, which must leave some to learn in."""
        return int(min(self.options["learning_starts"], steps // 2))

    def build(self, policy: str, env: Any, extractor: dict[str, Any], steps: int, **options: Any) -> BaseAlgorithm:
        # SB3 asks for the rate after each rollout, so a line that ended at zero would waste the last one.
        share = self.rollout / self.whole_rollouts(steps)
        rate = LinearSchedule(self.learning_rate * (1 + share), self.learning_rate * share, 1.0)
        options |= {"learning_starts": self.warm_up(steps)} if "learning_starts" in self.options else {}
        return self.kind(policy, env, rate, policy_kwargs=self.policy | extractor, **(self.options | options))


MLP = {"net_arch": [128, 128], "activation_fn": nn.ReLU}
MLP_WITH_MUON = MLP | {"optimizer_class": MuonAndAdam}
REPLAY: dict[str, Any] = {"buffer_size": 200_000, "learning_starts": 2000, "batch_size": 256, "gamma": 0.98}
# Given as n_steps, this would make SB3 warn each time that the agent is loaded.
REPLAY |= {"replay_buffer_class": NStepReplayBuffer, "replay_buffer_kwargs": {"n_steps": 3, "gamma": REPLAY["gamma"]}}
ON_SLOTS = {
    "ppo": Setup(
        PPO,
        32,
        3.5e-3,
        {"n_steps": 64, "batch_size": 256, "n_epochs": 4, "gamma": 0.98, "gae_lambda": 0.95, "ent_coef": 0.01},
        MLP_WITH_MUON,
    ),
    "a2c": Setup(A2C, 32, 1e-3, {"n_steps": 8, "gamma": 0.98, "gae_lambda": 0.9, "ent_coef": 0.01}, MLP),
    "dqn": Setup(
        DQN,
        16,
        1e-3,
        REPLAY | {"train_freq": 1, "target_update_interval": 2000, "exploration_final_eps": 0.01},
        MLP,
    ),
    "sac": Setup(SAC, 8, 1e-3, REPLAY, MLP),
}
PPO_WITH_LIVES = Setup(
    PPO,
    32,
    2e-3,
    {"n_steps": 128, "batch_size": 512, "n_epochs": 4, "gamma": 0.99, "gae_lambda": 0.95, "ent_coef": 0.02},
    MLP_WITH_MUON | {"net_arch": [256, 256]},
)
"""For Atari games with lives, where a mistake costs rewards that lie far ahead."""
PPO_IN_INVADERS = PPO_WITH_LIVES._replace(
    learning_rate=2.5e-3,
    options=PPO_WITH_LIVES.options
    | {"n_steps": 32, "batch_size": 256, "gamma": 0.97, "gae_lambda": 0.9, "ent_coef": 0.01},
)
INVADERS_HELD_FRAMES = 9  # The cannon moves a pixel in two frames, so a shorter action hardly changes what follows.
NATURE_PPO = Setup(
    PPO, 8, 2.5e-4, {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "clip_range": 0.1, "ent_coef": 0.01}, {}
)
"""The Atari settings of Schulman et al. (2017)."""
IN_IMAGINATION = Setup(
    PPO,
    256,
    2.5e-3,
    {"n_steps": 20, "batch_size": 512, "n_epochs": 2, "gamma": 0.98, "gae_lambda": 0.95, "ent_coef": 0.01},
    MLP_WITH_MUON | {"net_arch": [256, 256]},
)
TRAINED_ENCODER_RATE = 0.25  # As a share of the rate on fixed slots.


def _ppo_on_slots(run: Run) -> Setup:
    record = run.record
    if not (record.env and record.env.atari):
        return ON_SLOTS["ppo"]
    if record.env.id == "space_invaders":
        return PPO_IN_INVADERS._replace(hold=max(1, INVADERS_HELD_FRAMES // record.observation.frame_skip))
    return PPO_WITH_LIVES if run.make_env().reset(seed=0)[1]["lives"] else ON_SLOTS["ppo"]


def require_fitting(name: Algorithm, actions: ActionSpec) -> None:
    if (name, actions.kind) in (("dqn", "continuous"), ("sac", "discrete")):
        other = "sac" if name == "dqn" else "dqn"
        raise InputError(f"{name} cannot take this env's {actions}. Use --algo ppo, a2c or {other}.")


def choose_setup(name: Algorithm, run: Run, on_pixels: bool, nature: bool) -> Setup:
    require_fitting(name, run.record.actions)
    setup = _ppo_on_slots(run) if name == "ppo" else ON_SLOTS[name]
    if not on_pixels:
        return setup
    if nature and name == "ppo":
        return NATURE_PPO
    replay = min(PIXEL_REPLAY, REPLAY_BYTES // (2 * prod(run.view.shape)))
    return setup._replace(
        learning_rate=setup.learning_rate * TRAINED_ENCODER_RATE,
        options=setup.options | ({"buffer_size": replay} if "buffer_size" in setup.options else {}),
        policy={} if nature else setup.policy,
    )
