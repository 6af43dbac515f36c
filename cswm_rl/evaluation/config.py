"""The options of ``cswm eval`` and ``cswm inspect``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from cswm_data.ranges import Count, PositiveFloat, PositiveInt

BASELINES = {
    "chance": "chance",
    "no_transition": "no transition",
    "shuffled_actions": "shuffled actions",
    "within_episode": "within the episode",
    "within_episode_chance": "  chance there",
}
"""The keys that stand beside a ranking score, with their labels."""


@dataclass(frozen=True)
class EvalConfig:
    """Score a run on episodes that it was not trained on."""

    run: Path
    """A folder that cswm-train wrote."""
    data: Path | None = None
    """A buffer to score on. Default: the episodes that training held out."""
    pool: Annotated[int, Meta(ge=2)] = 100
    """Windows in a ranking pool."""
    horizons: Annotated[tuple[PositiveInt, ...], Meta(min_length=1)] = (1, 5, 10)
    """How many steps ahead to predict."""
    top_k: tuple[PositiveInt, ...] = (5, 10)
    """The k of each H@k besides H@1."""
    same_starts: Count = 40
    """Atari and the built-in envs: starts to play on from under ten sets of actions each. 0 skips that score."""
    probe_steps: Count = 50_000
    """Space Invaders: the most steps of new games to probe on, if under 60 were held out. 0 keeps to those."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto takes CUDA if there is any, and else the CPU."""
    memory_gb: PositiveFloat = 1.0
    """Frames that need more memory than this are read from a temporary file."""


@dataclass(frozen=True)
class InspectConfig:
    """Describe a buffer or a run, and check that it can be read whole."""

    path: Path
    """A buffer file, or a run's folder."""
