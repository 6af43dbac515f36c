"""The options of ``cswm import``."""

from dataclasses import dataclass
from pathlib import Path

from cswm_data.ranges import Count, ImageSide, PositiveInt


@dataclass(frozen=True)
class ImportConfig:
    """Turn outside data into a buffer, or a checkpoint of the 2019 code into a run. The format is recognised."""

    source: Path
    """A 2019 buffer or run, a Minari data set, a stable-worldmodel file, .npy or .npz, a video, or a folder."""
    out: Path | None = None
    """The buffer or run to write. Default: data/NAME.h5 or runs/NAME."""
    data: Path | None = None
    """Checkpoints: the buffer that gives the frames' shape and that cswm eval scores on."""
    copy_action: bool = False
    """Checkpoints: it was trained with --copy-action. Otherwise its actions are factored, as in the 2019 code."""
    key: str | None = None
    """The array, column or Dict entry that holds the images, if there are several."""
    axes: str | None = None
    """Arrays: the order of video (N), time (T), height, width and channel axes, such as NTHWC or TNHW."""
    pixel_range: tuple[float, float] | None = None
    """The values of black and white. Default: 0 1 or 0 255, whichever the data shows."""
    glob: str | None = None
    """Folders: read only the files whose names match, such as 'rgb_*.png'."""
    num_actions: PositiveInt | None = None
    """How many discrete actions there are. Default: the source's own count, or its largest action plus one."""
    size: tuple[ImageSide, ImageSide] | None = None
    """Height and width of a frame. Default: the source's, or if a side passes 256, scaled to fit 128."""
    crop: tuple[Count, Count, Count, Count] | None = None
    """Top, bottom, left and right."""
    grey: bool | None = None
    """Store one channel. Default: only if the source is grey."""
    max_episode_steps: PositiveInt = 1000
    """Videos and frames: a longer one becomes several episodes, with no transition lost."""
    overwrite: bool = False
    """Replace an existing result, once the new one is whole."""
