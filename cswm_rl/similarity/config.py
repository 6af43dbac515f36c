"""The options of ``cswm similarity`` and ``cswm browse``."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from cswm_data.ranges import ImageSide, PositiveInt, Seed
from cswm_rl.parts.tables import Part

Loss = Literal["poset", "classes", "triplet"]
Shown = Annotated[int, Meta(ge=2, le=200)]


@dataclass(frozen=True)
class SimilarityConfig:
    """Learn which images are alike, with no labels, actions or time, and save the encoder as a run."""

    data: Path | None = None
    """A buffer, a video, or a folder of images."""
    digits: Path | None = None
    """In place of --data: a folder of MNIST's IDX files."""
    out: Path | None = None
    """The run's folder. Default: runs/NAME-similarity."""
    start: str | None = None
    """What gives the first similarities: hog, whitened-hog, layout, or a run's folder. Default: layout for a buffer
    or a video, and hog for separate images."""
    classes: Annotated[int, Meta(ge=2, le=1000)] | None = None
    """The most surrogate classes. Default: 128 for a buffer or a video, and 32 for separate images."""
    loss: Loss = "poset"
    """The whole method, or a baseline: the surrogate classes alone, or triplets drawn from them."""
    encoder: Part | None = None
    """As in cswm-train. Default: keypoint for a buffer or a video; looks, with warped images, for the others."""
    rounds: Annotated[int, Meta(ge=1, le=100)] = 4
    """How many times the classes are formed."""
    steps: PositiveInt = 1200
    """Optimiser updates, over all rounds."""
    size: tuple[ImageSide, ImageSide] | None = None
    """Videos and folders: height and width. Default: the first image's, scaled to fit 64."""
    seed: Seed = 0
    """Fixes the classes, the initial weights and the batches."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto takes CUDA if there is any, and else the CPU."""
    resume: bool = False
    """Continue an interrupted run that had the same options, or start if there is none."""
    overwrite: bool = False
    """Replace an existing run, once the new one is whole."""
    encoder_options: dict[str, Any] = field(default_factory=dict)
    """Fields of the encoder's Options."""


@dataclass(frozen=True)
class BrowseConfig:
    """Look through a run's images. Without --nearest or --between, it shows the surrogate classes."""

    run: Path
    """A folder that cswm similarity or cswm-train wrote."""
    nearest: str | None = None
    """An image file, or the number of one of the run's images: show those most like it."""
    between: tuple[str, str] | None = None
    """Two such images: show those that lead from one to the other, in order."""
    count: Shown = 12
    """The most images in a row."""
    out: Path | None = None
    """The picture to write, as PNG. Default: nearest.png, between.png or classes.png."""
    overwrite: bool = False
    """Replace an existing picture."""
