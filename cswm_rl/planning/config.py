"""The options of ``cswm plan``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from cswm_data.ranges import PositiveInt, Seed


@dataclass(frozen=True)
class PlanConfig:
    """Act in a run's env by searching its world model at every step, with no agent, beside random play."""

    run: Path
    """A folder that cswm-train wrote."""
    goal: str | None = None
    """reward, an image file, or random for a new goal image in each episode. Default: reward if there is any."""
    moves: PositiveInt | None = None
    """How far away a random goal is. Default: 10."""
    episodes: PositiveInt | None = None
    """Played side by side. Default: 100 towards an image, and 4 towards reward."""
    max_steps: PositiveInt | None = None
    """In an episode. Default: twice --moves towards an image, and 1,000 towards reward."""
    horizon: Annotated[int, Meta(ge=1, le=100)] | None = None
    """Steps that a plan looks ahead. Default: 3 towards an image, and 20 towards reward."""
    samples: Annotated[int, Meta(ge=8, le=10_000)] = 128
    """Plans tried in each iteration."""
    iterations: PositiveInt = 3
    """Of the cross-entropy method."""
    seed: Seed = 0
    """Fixes the episodes and the search."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto takes CUDA if there is any, and else the CPU."""
