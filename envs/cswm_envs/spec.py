"""The settings that fix what an env shows and accepts. Buffers and runs store them as JSON."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal
from zlib import crc32

from msgspec import Meta

DEEPEST_STACK = 5
MOST_LAYERS = 64
LARGEST_KEPT_SIDE = 256
MAX_DISCRETE_ACTIONS = 65_536

StackDepth = Annotated[int, Meta(ge=1, le=DEEPEST_STACK)]
Side = Annotated[int, Meta(ge=1, le=512)]
Resample = Literal["area", "lanczos"]
PixelSource = Literal["observation", "render"]
Planes = Literal["rgb", "first", "last", "all"]
Bounds = tuple[list[float | None], list[float | None]]
"""The least and the greatest of each number in a continuous action. None stands for no bound."""
Palette = Annotated[str, Meta(pattern="^([0-9a-f]{6}){1,256}$")]
"""Colours as six hexadecimal digits each."""
StackOrder = Literal["oldest_first", "newest_first"]


@dataclass(frozen=True)
class ObservationSpec:
    """How an env's screen becomes one uint8 frame of shape ``[C, H, W]`` per step."""

    size: tuple[Side, Side]
    """Height and width, after the crop."""
    crop: tuple[int, int, int, int] | None = None
    """Top, bottom, left and right, as slice bounds."""
    grey: bool = False
    resample: Resample = "area"
    frame_skip: Annotated[int, Meta(ge=1, le=1000)] = 1
    max_pool: bool = False
    """Take the brighter of the last two skipped frames, so that flickering objects stay visible."""
    sticky: float = 0.0
    """The chance, at each frame, that the previous action is repeated."""
    layers: Annotated[int, Meta(ge=1, le=MOST_LAYERS)] = 1
    """Images in a frame: separate planes, or an imported stack that could not be undone."""
    palette: Palette | None = None
    """If set, a frame has one channel: the number of each pixel's nearest colour here."""

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return ((1 if self.grey or self.palette else 3) * self.layers, *self.size)

    def __str__(self) -> str:
        crop = "rows {}:{}, columns {}:{}".format(*self.crop) if self.crop else "no crop"
        pooling = " (max of last two)" if self.max_pool else ""
        colours = f"palette {crc32(self.palette.encode()):08x}" if self.palette else "grey" if self.grey else "RGB"
        return (
            f"{self.size[0]}x{self.size[1]} {colours} ({self.resample}), {crop}, "
            f"frame skip {self.frame_skip}{pooling}, sticky {self.sticky:g}"
        )


@dataclass(frozen=True)
class EnvSettings:
    """Which env to make: an ALE game by its ROM name, or any other by its Gymnasium id."""

    id: str
    atari: bool = False
    kwargs: dict[str, Any] = field(default_factory=dict)
    pixels: PixelSource = "observation"
    pixel_key: str | None = None
    """The image's key in a Dict observation."""
    max_episode_steps: int | None = None
    """A limit on top of the env's own, counted after frame skip."""
    state_keys: tuple[str, ...] = ()
    """The entries of ``info`` that hold true state, for scoring only."""
    planes: Planes | None = "rgb"
    """Which planes of the image are kept. None takes only grey, RGB and opaque RGBA."""
    pixel_range: tuple[float, float] | None = None
    """The values of black and white. None means 0 and 1 if the space ends at 1, and else 0 and 255."""

    def __str__(self) -> str:
        details = [f"{key}={value}" for key, value in self.kwargs.items()]
        if self.pixels == "render":
            details.append("pixels from render()")
        if self.pixel_range:
            details.append("pixels from {:g} to {:g}".format(*self.pixel_range))
        if self.max_episode_steps:
            details.append(f"at most {self.max_episode_steps} steps an episode")
        return ("ALE " if self.atari else "") + self.id + (f" ({', '.join(details)})" if details else "")


@dataclass(frozen=True)
class ActionSpec:
    """Actions as stored: an index below ``size``, a float vector of length ``size``, or none."""

    kind: Literal["discrete", "continuous", "none"]
    size: Annotated[int, Meta(ge=0, le=MAX_DISCRETE_ACTIONS)] = 0

    def __str__(self) -> str:
        return "no actions" if self.kind == "none" else f"{self.size} {self.kind} actions"


@dataclass(frozen=True)
class StackSpec:
    """How consecutive frames are joined along the channel axis into one observation."""

    depth: StackDepth = 2
    order: StackOrder = "oldest_first"

    @property
    def lags(self) -> list[int]:
        """How many steps old each frame is, in channel order."""
        lags = list(range(self.depth))
        return lags if self.order == "newest_first" else lags[::-1]

    @property
    def newest(self) -> int:
        """The newest frame's place in channel order."""
        return self.lags.index(0)

    def __str__(self) -> str:
        return f"stack of {self.depth}, {self.order.replace('_', ' ')}"
