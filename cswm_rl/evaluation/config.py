"""The options of ``cswm eval`` and ``cswm inspect``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from cswm_data.ranges import Count, PositiveFloat, PositiveInt, Seed, Share, Workers

BASELINES = {
    "chance": "chance",
    "no_transition": "no transition",
    "shuffled_actions": "shuffled actions",
    "within_episode": "within the episode",
    "within_episode_chance": "  chance there",
}
"""The keys that stand beside a ranking score, with their labels."""
FOR_AGENTS = ("episodes", "seed", "sticky", "workers", "env_of")


@dataclass(frozen=True)
class EvalConfig:
    """Score a run on episodes that it was not trained on, or a saved agent on fresh seeds."""

    run: Path
    """A folder that cswm-train wrote, or an agent's folder or file. Loading an agent can run code."""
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
    """Games with a rare stage: the most steps of new ones to probe on, if under 60 were held out. 0 keeps to those."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto takes CUDA if there is any, and else the CPU."""
    memory_gb: PositiveFloat = 1.0
    """Frames that need more memory than this are read from a temporary file."""
    episodes: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    """Agents: episodes to play. Default: 20."""
    seed: Seed | None = None
    """Agents: fixes the episodes and the drawn actions. Default: 0."""
    sticky: Share | None = None
    """Agents: the chance at each frame that the last action is repeated. Default: as in training."""
    workers: Workers | None = None
    """Agents: processes that step envs. Default: one per core."""
    env_of: Path | None = None
    """Agents: a run whose env to play in. Default: the agent's own."""


@dataclass(frozen=True)
class InspectConfig:
    """Describe a buffer or a run, and check that it can be read whole."""

    path: Path
    """A buffer file, or a run's folder."""
