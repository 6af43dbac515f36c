"""The options of ``cswm demo``."""

from dataclasses import dataclass
from pathlib import Path

from cswm_data.ranges import PositiveInt, Seed


@dataclass(frozen=True)
class DemoConfig:
    """Collect an Atari game, train a world model, score it, run PPO on its slots, and write a report."""

    out: Path = Path("demo")
    """The folder for the buffer, the run, the agent and the report."""
    seed: Seed = 0
    """Seeds every stage."""
    collect_steps: PositiveInt = 50_000
    """Steps of random play."""
    train_steps: PositiveInt = 400
    """Updates of the world model."""
    agent_steps: PositiveInt = 20_000
    """Steps of PPO."""
    overwrite: bool = False
    """Start again. Without it, stages that have finished are kept."""
