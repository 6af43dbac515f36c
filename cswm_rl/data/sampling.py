"""The choices that fix a run's batches."""

from dataclasses import dataclass
from typing import Literal

Negatives = Literal["shuffled", "time-aligned", "episodic"]
Augmentation = Literal["crop", "colour", "blur", "shift", "warp"]
AugmentPer = Literal["window", "frame"]


@dataclass(frozen=True)
class Sampling:
    window: int
    batch_size: int
    seed: int
    negatives: Negatives = "shuffled"
    memory: int = 1
    augment: tuple[Augmentation, ...] = ()
    augment_per: AugmentPer = "window"
