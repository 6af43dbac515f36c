"""The options of ``cswm objects``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from cswm_data.ranges import PositiveFloat


@dataclass(frozen=True)
class ObjectsConfig:
    """Find and follow the objects in a buffer or a video, and write their tracks as CSV and a video with boxes."""

    run: Path
    """A folder that cswm-train wrote."""
    data: Path | None = None
    """A buffer, or a video of the env's screen. Default: the episodes that training held out."""
    out: Path | None = None
    """The folder for tracks.csv and objects.gif. Default: objects/RUN."""
    video_frames: Annotated[int, Meta(ge=1, le=10_000)] = 600
    """The video shows this many frames at most. The table has them all."""
    fps: PositiveFloat | None = None
    """For a video file: the steps in a second of it. Default: one for each frame."""
    overwrite: bool = False
    """Replace an existing result, once the new one is whole."""
