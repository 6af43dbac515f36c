"""One episode in memory, and what a buffer records about all of its episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cswm_data.ranges import Count
from cswm_envs.spec import ActionSpec, Bounds, EnvSettings, ObservationSpec, StackSpec

FORMAT_NAME = "cswm-buffer"
FORMAT_VERSION = 2
STATE_PREFIX = "state/"

StepCounts = dict[str, int | None]
"""Real steps, by an identity of the buffer or agent that took them. None stands for an unknown number."""
STEPS_BEHIND = "steps_behind"
"""The key in ``origin`` for the counts that a buffer's policy was learned from."""


@dataclass(frozen=True)
class BufferInfo:
    """A buffer's attributes."""

    observation: ObservationSpec
    actions: ActionSpec
    env: EnvSettings | None = None
    lead_frames: Count = 0
    """Frames before each episode's first state, kept only to fill its first stack."""
    origin: dict[str, Any] = field(default_factory=dict)
    """How the data was made: seed, protocol, the env's own spaces, library versions."""
    paper_stack: StackSpec | None = None
    """How the paper, or the file that was imported, stacks these frames. The paper preset follows it."""
    action_bounds: Bounds | None = None
    """Of continuous actions, if the source declared them."""
    screen_size: tuple[int, int] | None = None
    """Of the env's screen before any crop, if it is known."""
    small_size: tuple[int, int] | None = None
    """What models that read whole images shrink the frames to. None if their size was chosen, or is small."""

    @property
    def small_observation(self) -> ObservationSpec:
        return replace(self.observation, size=self.small_size or self.observation.size)

    def can_show(self, observation: ObservationSpec) -> bool:
        """Whether its frames can be turned into such. Sticky actions may differ."""
        plain = replace(observation, palette=None, sticky=self.observation.sticky)
        return plain in (self.observation, self.small_observation)


@dataclass(frozen=True)
class Episode:
    """T steps. ``frames`` and each ``state`` array have ``lead_frames + T + 1`` rows; the others have T."""

    frames: NDArray[np.uint8]
    actions: NDArray[Any] | None
    rewards: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    state: dict[str, NDArray[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rewards)

    def columns(self) -> dict[str, NDArray[Any]]:
        """The arrays under the names that a buffer gives them."""
        plain = {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        return plain | {STATE_PREFIX + key: array for key, array in self.state.items()}

    @classmethod
    def from_columns(cls, columns: dict[str, NDArray[Any]]) -> "Episode":
        state = {
            name.removeprefix(STATE_PREFIX): array for name, array in columns.items() if name.startswith(STATE_PREFIX)
        }
        steps = (columns[name] for name in ("rewards", "terminated", "truncated"))
        return cls(columns["frames"], columns.get("actions"), *steps, state)  # type: ignore[call-arg, arg-type]

    @classmethod
    def from_steps(
        cls, frames: Sequence[NDArray[np.uint8]], steps: Sequence[tuple[Any, float, bool, bool]], spec: ActionSpec
    ) -> "Episode":
        """Each step is its action, its reward, and whether it terminated and was truncated."""
        actions, rewards, terminated, truncated = zip(*steps, strict=True)
        return cls(
            np.array(frames),
            None if spec.kind == "none" else np.array(actions, np.int64 if spec.kind == "discrete" else np.float32),
            np.array(rewards, np.float32),
            np.array(terminated, bool),
            np.array(truncated, bool),
        )

    def cut(self, steps: int) -> "Episode":
        """At most the first ``steps`` steps, marked as truncated if any were dropped."""
        dropped = len(self) - steps
        if dropped <= 0:
            return self
        shorter = Episode.from_columns({name: array[:-dropped] for name, array in self.columns().items()})
        return replace(shorter, truncated=np.arange(steps) == steps - 1)


def has_row_per_frame(column: str) -> bool:
    return column == "frames" or column.startswith(STATE_PREFIX)
