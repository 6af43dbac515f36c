"""The options of ``cswm export``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cswm_data.ranges import PositiveInt


@dataclass(frozen=True)
class ExportConfig:
    """Write a buffer in another format, or a run's encoder as a program that needs only PyTorch."""

    path: Path
    """A buffer file, or a run's folder."""
    to: Literal["minari", "2019", "torch"]
    """For a buffer, a Minari data set or the 2019 code's layout. For a run, a torch.export program."""
    out: Path
    """A folder for Minari, such as mine-v0; a .h5 file for 2019; a .pt2 file for torch."""
    stack: PositiveInt | None = None
    """2019: frames in an observation. Default: as the paper or the buffer's source had it, or else 2."""
    overwrite: bool = False
    """Replace an existing result, once the new one is whole."""
