"""Scales that make an env's units of no account."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_MISFIT = 10


@dataclass(frozen=True)
class ActionScale:
    """For each number of a continuous action. Uniform actions come to lie from -1 to 1."""

    centres: tuple[float, ...]
    spreads: tuple[float, ...]

    @classmethod
    def of(cls, actions: NDArray[Any]) -> "ActionScale":
        spreads = 3**0.5 * actions.std(axis=0, dtype=np.float64)
        spreads[actions.min(axis=0) == actions.max(axis=0)] = 1
        return cls(tuple(actions.mean(axis=0, dtype=np.float64).tolist()), tuple(spreads.tolist()))

    @classmethod
    def identity(cls, size: int) -> "ActionScale":
        return cls((0.0,) * size, (1.0,) * size)

    def suits(self, other: "ActionScale") -> bool:
        """Whether actions that have the other scale are of a usable size under this one."""
        ratios, shifts = np.array([other.spreads, np.subtract(other.centres, self.centres)]) / self.spreads
        return bool(np.max([ratios, 1 / ratios, np.abs(shifts)]) < MOST_MISFIT)


@dataclass(frozen=True)
class RewardScale:
    centre: float = 0.0
    spread: float | None = 1.0
    """The largest distance from the centre, or None if every reward was zero."""

    @classmethod
    def of(cls, rewards: NDArray[Any], terminates: bool) -> "RewardScale":
        """Where episodes can terminate, a reward's distance from zero is part of the task, so zero is the centre."""
        if not len(rewards := rewards[np.isfinite(rewards)].astype(np.float64)):
            return cls()
        centre = 0.0 if terminates else float(rewards.mean())
        spread = np.abs(rewards - centre).max() if np.ptp(rewards) else abs(rewards[0])
        return cls(centre, float(spread) or None)
