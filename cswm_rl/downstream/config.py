"""The options of ``cswm transfer``."""

from dataclasses import dataclass
from pathlib import Path

from cswm_data.ranges import PositiveInt, Seed


@dataclass(frozen=True)
class TransferConfig:
    """Classify randomly placed MNIST digits, or your own images, with a run's encoder and from scratch."""

    run: Path
    """A folder that cswm-train or cswm similarity wrote."""
    labels: PositiveInt | None = None
    """Labelled images for fine-tuning, its validation included. Default: 6,000 digits, or all of --images."""
    linear_labels: PositiveInt | None = None
    """Labelled images for the linear SVM. Default: all."""
    digits: Path | None = None
    """A folder of MNIST's IDX files. Default: CSWM_MNIST_DIR, else a cached download."""
    images: Path | None = None
    """In place of MNIST: a folder for each class, or train/ and test/ with such folders in each."""
    with_transition: bool = False
    """Classify the slots' prediction, not the slots."""
    steps: PositiveInt | None = None
    """The most updates of a fine-tuning. Default: 300 to 1,200, by the number of labels."""
    seed: Seed = 0
    """Fixes the labelled images, their places, and the weights that start at random."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto takes CUDA if there is any, and else the CPU."""
