"""The five ways in which an agent may see its env."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from cswm_envs.errors import InputError
from cswm_rl.agents.algorithms import Setup
from cswm_rl.agents.config import Features
from cswm_rl.models.world_model import WorldModel
from cswm_rl.sb3 import VecSlots, make_env, policy_kwargs
from cswm_rl.sb3.readout import Readout, SetReadout
from cswm_rl.training.calibration import untrained_model
from cswm_rl.training.run_folder import load, read_record

CALIBRATION_ENVS, CALIBRATION_STEPS = 4, 512
NATURE_LEAST_SIDE = 36


def _untrained(run: Path, seed: int) -> WorldModel:
    """Random weights, with the background and normalisation of a little random play, as a fair baseline needs."""
    envs = make_env(run, CALIBRATION_ENVS, seed)
    envs.action_space.seed(seed)
    envs.reset()
    seen: list[Any] = [
        envs.step(np.array([envs.action_space.sample() for _ in range(CALIBRATION_ENVS)]))[0]
        for _ in range(CALIBRATION_STEPS)
    ]
    envs.close()
    return untrained_model(read_record(run).model_spec, seed, torch.from_numpy(np.concatenate(seen)))


class Arm:
    """An agent with a fixed encoder learns on slots, and is given its encoder when it is saved."""

    def __init__(self, run: Path, features: Features, readout: Readout, seed: int) -> None:
        self._run, self._features, self._readout = run, features, readout
        self.on_pixels = features not in ("frozen", "untrained")
        self._model = _untrained(run, seed) if features in ("untrained", "scratch") else load(run)
        height, width = self._model.spec.observation_shape[1:]
        if features == "nature" and (min(height, width) < NATURE_LEAST_SIDE or readout != "flat"):
            raise InputError(
                f"The Nature CNN has no slots to read out as a set, and needs frames of {NATURE_LEAST_SIDE} pixels "
                f"a side or more; these are {height}x{width}. Choose other --features."
            )

    def envs(self, setup: Setup, sticky: float | None, workers: int, device: torch.device) -> VecEnv:
        """As the learner sees them. On a CPU each worker encodes its own frames, and a GPU takes all at once."""
        make = partial(make_env, self._run, setup.envs, sticky=sticky, hold=setup.hold, workers=workers)
        if self.on_pixels:
            return make()
        encoded = partial(VecSlots, run=self._run, model=self._model, device=device)
        return make(wrapper=encoded) if device.type == "cpu" else encoded(make())

    def learner(self, setup: Setup, envs: VecEnv, **options: Any) -> BaseAlgorithm:
        if self.on_pixels:
            return setup.build("CnnPolicy", envs, self._pixel_extractor(), **options)
        pooling = {
            "features_extractor_class": SetReadout,
            "features_extractor_kwargs": {"slot_size": self._model.spec.embedding_dim},
        }
        return setup.build("MlpPolicy", envs, pooling if self._readout == "set" else {}, **options)

    def pixel_agent(self, setup: Setup, learner: BaseAlgorithm) -> BaseAlgorithm:
        """The same policy, for the observations of ``make_env``."""
        if self.on_pixels:
            return learner
        envs = make_env(self._run)
        small_replay = {"buffer_size": setup.envs * 1000} if "buffer_size" in setup.options else {}
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # That one env cannot fill a batch.
            agent = setup.build("CnnPolicy", envs, self._pixel_extractor(), device="cpu", **small_replay)
        envs.close()
        learned = {
            name.replace("features_extractor.", "features_extractor.readout."): tensor
            for name, tensor in learner.policy.state_dict().items()
        }
        agent.policy.load_state_dict(agent.policy.state_dict() | learned)
        agent.num_timesteps = learner.num_timesteps
        if hasattr(learner, "exploration_rate"):
            agent.exploration_rate = learner.exploration_rate  # type: ignore[attr-defined]
        return agent

    def _pixel_extractor(self) -> dict[str, Any]:
        if self._features == "nature":
            return {}
        return policy_kwargs(self._run, not self.on_pixels, readout=self._readout, model=self._model)
