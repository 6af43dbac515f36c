"""The five ways in which an agent may see its env."""

import logging
import warnings
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from cswm_data.episode import StepCounts
from cswm_envs.errors import InputError
from cswm_rl.agents.algorithms import Setup
from cswm_rl.agents.config import Features
from cswm_rl.agents.earlier import EarlierAgent
from cswm_rl.agents.units import UnitActions, UnitRewards, require_bounds, to_env_units
from cswm_rl.models.calibration import untrained_model
from cswm_rl.models.world_model import new_model
from cswm_rl.runs.run import Run
from cswm_rl.sb3 import VecSlots, make_env, policy_kwargs
from cswm_rl.sb3.extractor import SlotReader, reader_arguments
from cswm_rl.sb3.readouts.lane import Lane

log = logging.getLogger(__name__)

CALIBRATION_ENVS, CALIBRATION_STEPS = 4, 512
NATURE_LEAST_SIDE = 36
GAMES_WITH_A_LANE = ("space_invaders",)
LANE_HOLD = 4  # A player answers late, and one step of an action hardly moves it.


def _random_play(run: Run, seed: int, hold: int = 1) -> tuple[Tensor, Tensor]:
    """``[T, envs]`` observations, and the actions that led to them."""
    with closing(make_env(run, CALIBRATION_ENVS, seed, hold=hold)) as envs:
        envs.action_space.seed(seed)
        envs.reset()
        actions = np.array(
            [[envs.action_space.sample() for _ in range(CALIBRATION_ENVS)] for _ in range(CALIBRATION_STEPS // hold)]
        )
        return torch.from_numpy(np.array([envs.step(each)[0] for each in actions])), torch.from_numpy(actions)


class Arm:
    """An agent with a fixed encoder learns on slots, and is given its encoder when it is saved."""

    def __init__(
        self,
        run: Run,
        features: Features,
        readout: str | None,
        seed: int,
        readout_options: dict[str, Any] | None = None,
        earlier: EarlierAgent | None = None,
    ) -> None:
        self._run, self._features, self._record, self._seed = run, features, run.record, seed
        with run.make_env() as probe:
            self._action_space = probe.action_space
        require_bounds(self._action_space)
        self.on_pixels = features not in ("frozen", "untrained")
        spec, env = self._record.model_spec, self._record.env
        self._readout = spec.usual_readout if readout in (None, "lane") else str(readout)
        self._readout_options = readout_options
        if readout == "lane" and spec.has_objects:
            raise InputError(f"The lane is for keypoints, and {run} finds the player itself. Leave --readout out.")
        height, width = spec.observation_shape[1:]
        if features == "nature" and (min(height, width) < NATURE_LEAST_SIDE or readout not in (None, "flat")):
            raise InputError(
                f"The Nature CNN has no slots for --readout, and needs frames of {NATURE_LEAST_SIDE} pixels "
                f"a side or more; these are {height}x{width}. Choose other --features."
            )
        if earlier:
            self._inherit(earlier)
            return
        untrained = features in ("untrained", "scratch")
        # A fair baseline has the background and normalisation of real frames.
        self._model = run.load_model()
        if untrained:
            self._model = untrained_model(self._model, seed, lambda: _random_play(run, seed)[0].flatten(0, 1))
        lane_by_default = bool(features != "nature" and not spec.has_objects and env and env.id in GAMES_WITH_A_LANE)
        with_lane = readout == "lane" if readout else lane_by_default
        self._lane = self._found_lane(seed, required=bool(readout)) if with_lane else None
        self.steps_before: StepCounts = (
            run.real_steps if features in ("frozen", "finetune") or (untrained and spec.has_objects) else {}
        )
        """The real steps that went into the features."""
        if played := ((untrained and not spec.has_objects) + with_lane) * CALIBRATION_ENVS * CALIBRATION_STEPS:
            self.steps_before = self.steps_before | {f"random play {seed}": played}

    def _inherit(self, earlier: EarlierAgent) -> None:
        """Its policy has learned on its own encoder, which need not be the run's."""
        self.steps_before, self._lane, self._model = earlier.real_steps, None, self._run.load_model()
        if bool(earlier.extractor) == (self._features == "nature"):
            raise InputError(f"{earlier.file} has no Nature CNN. Choose other --features.")
        if extractor := earlier.extractor:
            self._lane, self._model = extractor.lane, new_model(replace(extractor.spec, transition="none"), 0)
            self._model.encoder.load_state_dict(extractor.encoder.state_dict())
            self._model.eval().requires_grad_(False)

    def _found_lane(self, seed: int, required: bool) -> Lane | None:
        observations, actions = _random_play(self._run, seed, LANE_HOLD)
        lane = Lane(self._model.spec.observation_shape, self._record.recipe.stacking)
        if lane.fit(observations, self._model.action_vectors(actions)):
            return lane
        cause = "No colour in these frames moves with the actions, so there is no player to centre a lane on."
        if required:
            raise InputError(f"{cause} Use --readout flat.")
        log.warning("%s The agent sees the slots alone.", cause)
        return None

    def in_learners_units(self, envs: VecEnv, setup: Setup) -> VecEnv:
        """Atari's rewards are left as they are, since learners see their signs."""
        if self._record.env and self._record.env.atari:
            return envs
        envs = UnitRewards(envs, self._record.reward_scale, setup.discount)
        return UnitActions(envs, self._action_space) if isinstance(self._action_space, Box) else envs

    def envs(self, setup: Setup, sticky: float | None, workers: int, device: torch.device) -> VecEnv:
        """As the learner sees them. On a CPU each worker encodes its own frames, and a GPU takes all at once."""
        make = partial(make_env, self._run, setup.envs, sticky=sticky, hold=setup.hold, workers=workers)
        if self.on_pixels:
            return make()
        encoded = partial(VecSlots, run=self._run, model=self._model, lane=self._lane, device=device)
        return make(wrapper=encoded) if device.type == "cpu" else encoded(make())

    def learner(self, setup: Setup, envs: VecEnv, steps: int, **options: Any) -> BaseAlgorithm:
        if self.on_pixels:
            return setup.build("CnnPolicy", envs, self._pixel_extractor(), steps, **options)
        arguments = reader_arguments(self._model.spec, self._readout, self._readout_options)
        arguments["more"] = self._lane.features if self._lane else 0
        reader = {"features_extractor_class": SlotReader, "features_extractor_kwargs": arguments}
        return setup.build("MlpPolicy", envs, reader, steps, **options)

    def pixel_agent(self, setup: Setup, learner: BaseAlgorithm, sticky: float | None = None) -> BaseAlgorithm:
        """The same policy, for the observations and actions of ``make_env``."""
        agent = learner if self.on_pixels else self._with_encoder(setup, learner, sticky)
        if isinstance(self._action_space, Box):
            to_env_units(agent, self._action_space)
        return agent

    def _with_encoder(self, setup: Setup, learner: BaseAlgorithm, sticky: float | None) -> BaseAlgorithm:
        envs = make_env(self._run, sticky=sticky)
        small_replay = {"buffer_size": setup.envs * 1000} if "buffer_size" in setup.options else {}
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # That one env cannot fill a batch.
            agent = setup.build(
                "CnnPolicy", envs, self._pixel_extractor(), learner.num_timesteps, device="cpu", **small_replay
            )
        envs.close()
        agent.policy.load_state_dict(agent.policy.state_dict() | learner.policy.state_dict())
        agent.num_timesteps = learner.num_timesteps
        if hasattr(learner, "exploration_rate"):
            agent.exploration_rate = learner.exploration_rate  # type: ignore[attr-defined]
        return agent

    def _pixel_extractor(self) -> dict[str, Any]:
        if self._features == "nature":
            return {}
        return policy_kwargs(
            self._run,
            not self.on_pixels,
            readout=self._readout,
            readout_options=self._readout_options,
            model=self._model,
            lane=self._lane,
        )
