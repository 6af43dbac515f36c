"""The options of ``cswm study``."""

from dataclasses import dataclass
from pathlib import Path

from cswm_data.ranges import Workers


@dataclass(frozen=True)
class StudyConfig:
    """Collect, train, score, transfer and train agents over a grid and seeds. A second start does what is missing."""

    spec: Path
    """A TOML file."""
    out: Path | None = None
    """The folder for the jobs and the tables. Default: studies/NAME, or studies/NAME-small."""
    small: bool = False
    """Apply the spec's [small] table on top of the rest."""
    workers: Workers | None = None
    """Local jobs at a time. Default: one per core."""
    scheduler: str | None = None
    """A Dask scheduler's address, such as tcp://127.0.0.1:8786. Its workers must see the same files."""
