"""A saved agent as a collector's policy."""

import zipfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import ConstantSchedule

from cswm_data.collection.config import CollectConfig
from cswm_data.collection.plan import plan_collection
from cswm_data.episode import StepCounts
from cswm_data.schema import from_json
from cswm_envs.build import make_frame_env
from cswm_envs.errors import InputError
from cswm_envs.resize import FrameReducer
from cswm_rl.runs.seen import REAL_STEPS
from cswm_rl.runs.view import LABEL, View
from cswm_rl.runtime.hardware import torch_threads
from cswm_rl.runtime.seeding import seeded

SPEC_OPTIONS = ("size", "crop", "grey", "resample", "frame_skip", "max_pool")


class SavedPolicy:
    """Acts as the agent does, except that a share ``explore`` of its actions are random."""

    def __init__(self, path: Path, explore: float) -> None:
        if not zipfile.is_zipfile(path):
            raise InputError(
                f"--policy must be random, or an agent.zip that Stable-Baselines3 saved, and {path} is not."
            )
        self._path, self._explore = path.resolve(), explore
        name = f"agent {xxhash.xxh3_64_hexdigest(path.read_bytes())}"
        self.description = f"{name}, exploring {explore:g}"
        if not hasattr(self._policy.observation_space, LABEL):
            raise InputError(f"{path} was not trained on cswm_rl.sb3.make_env, so what it must be shown is not known.")
        self._view = from_json(View, getattr(self._policy.observation_space, LABEL), str(path))
        self.steps_behind: StepCounts = self._saved.get(REAL_STEPS) or {name: self._saved["num_timesteps"]}
        self._episode: list[NDArray[np.uint8]] | None = None
        self._memory: Any = None
        self._stored = self._view.observation

    def __getstate__(self) -> dict[str, Any]:
        """A policy is sent with every piece of work, so each worker loads the network itself."""
        return {name: value for name, value in vars(self).items() if name not in ("_policy", "_saved", "_reduce")} | {
            "_episode": None,
            "_memory": None,
        }

    @cached_property
    def _policy(self) -> BasePolicy:
        try:
            saved, weights, _ = load_from_zip_file(self._path, device="cpu")
            assert saved
            self._saved = saved
            options = saved["policy_kwargs"] | {"use_sde": True} if saved["use_sde"] else saved["policy_kwargs"]
            with seeded(0):
                policy: BasePolicy = saved["policy_class"](
                    saved["observation_space"], saved["action_space"], ConstantSchedule(0), **options
                )
            policy.load_state_dict(weights["policy"])  # type: ignore[arg-type]
        except (AssertionError, KeyError, ValueError, RuntimeError) as error:
            raise InputError(f"{self._path} is damaged, or is not an agent of Stable-Baselines3.") from error
        return policy

    @cached_property
    def _reduce(self) -> FrameReducer:
        return FrameReducer(self._stored, self._view.observation)

    def fitted(self, config: CollectConfig) -> CollectConfig:
        """Takes the agent's preprocessing for every option left out, and refuses an env that shows anything else."""
        view, space = self._view, self._policy.action_space
        taken = {name: getattr(view.observation, name) for name in SPEC_OPTIONS if getattr(config, name) is None}
        # Frames keep the screen's size if the agent's can be made from those.
        whole = replace(replace(config, **taken), size=config.size, grey=config.grey)
        for config in (whole, replace(whole, **taken)):
            plan = plan_collection(config)
            found, wanted = View.of(plan.env, plan.observation, view.stack), replace(view.observation, palette=None)
            small = replace(found.observation, size=plan.small_size or found.observation.size)
            if found.env == view.env and wanted in (found.observation, small):
                break
        else:
            raise InputError(f"The env does not match {self._path}.\n  The agent saw {view}\n  The env gives {found}")
        self._stored = plan.observation
        with make_frame_env(plan.env, plan.observation) as env:
            if env.action_space != space:
                raise InputError(
                    f"{self._path} chooses from {space}, and the env takes {env.action_space}. Check its options."
                )
        return config

    def __call__(self, frames: list[NDArray[np.uint8]], rng: np.random.Generator) -> Any:
        space, seed = self._policy.action_space, int(rng.integers(2**31))
        starting, self._episode = frames is not self._episode, frames
        stack = np.array([frames[max(0, len(frames) - 1 - lag)] for lag in self._view.stack.lags])
        observation = self._reduce(stack).reshape(self._view.shape)
        with seeded(seed), torch_threads(1):  # A recurrent agent must also see the steps at which it does not choose.
            action, self._memory = self._policy.predict(
                observation, None if starting else self._memory, np.array([starting])
            )
        own_share = self._saved.get("exploration_rate", 0)  # DQN keeps some of its random actions.
        if rng.random() < 1 - (1 - self._explore) * (1 - own_share):
            space.seed(seed)
            return space.sample()
        return action
