"""Checking that an env shows what an encoder was trained on."""

from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np

from cswm_data.schema import from_json, to_json
from cswm_envs.errors import InputError
from cswm_envs.spec import EnvSettings, ObservationSpec, StackSpec

LABEL = "cswm_view"


def env_name(env: EnvSettings | None) -> str:
    return env.id.rpartition(":")[2] if env else "unknown env"


@dataclass(frozen=True)
class View:
    """What a run's observations show. Sticky actions are left out, as they do not change the picture."""

    env: str
    observation: ObservationSpec
    stack: StackSpec

    @classmethod
    def of(cls, env: EnvSettings | None, observation: ObservationSpec, stack: StackSpec) -> "View":
        return cls(env_name(env), replace(observation, sticky=0.0), stack)

    @property
    def shape(self) -> tuple[int, int, int]:
        channels, height, width = self.observation.frame_shape
        return channels * self.stack.depth, height, width

    @property
    def newest_frame(self) -> slice:
        """Its channels in an observation."""
        channels = self.observation.frame_shape[0]
        return slice(self.stack.newest * channels, (self.stack.newest + 1) * channels)

    def __str__(self) -> str:
        return f"uint8 {self.shape}: {self.env}, {str(self.observation).removesuffix(', sticky 0')}, {self.stack}"

    def label(self, space: gym.Space[Any]) -> None:
        """SB3 shows an extractor nothing of an env but its observation space, so the view travels on that."""
        setattr(space, LABEL, to_json(self))

    def require(self, space: gym.Space[Any], same_env: bool, labelled: bool) -> None:
        """``labelled`` says that ``make_env`` can build the run's env, so one without its label is another."""
        found = from_json(View, getattr(space, LABEL), "The env's label") if hasattr(space, LABEL) else None
        fits = isinstance(space, gym.spaces.Box) and space.dtype == np.uint8 and space.shape == self.shape
        if not fits or (same_env and found != self and (found or labelled)):
            remedy = " To reuse the encoder here all the same, pass same_env=False." if fits else ""
            raise InputError(
                "The env does not match the encoder.\n"
                f"  The encoder was trained on {self}\n"
                f"  The env gives {found if found and found.shape == space.shape else space}\n"
                f"Build the env with cswm_rl.sb3.make_env(run).{remedy}"
            )
