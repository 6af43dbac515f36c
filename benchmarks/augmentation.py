"""The share of a training step that goes to augmenting its pixels."""

import time
from typing import Any
from unittest import mock

from benchmarks import buffers
from benchmarks.measure import duration, header, row
from benchmarks.training import our_step
from cswm_rl.data.augmentation import augment
from cswm_rl.training.trainer import Trainer

KINDS = ("crop", "colour", "blur", "shift")


def _timed(function: Any, times: list[float]) -> Any:
    def call(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
        return result

    return call


def main() -> None:
    header("Preset and data", "Step", "Augmenting", "Step with no augmentation")
    for preset, env in (("thesis", "MovingMNIST"), ("paper", "Pong"), ("keypoint", "Pong")):
        path, augmenting, stepping = buffers.collected(env), list[float](), list[float]()
        with (
            mock.patch("cswm_rl.data.batches.augment", _timed(augment, augmenting)),
            mock.patch.object(Trainer, "update", _timed(Trainer.update, stepping)),
        ):
            step = our_step(path, {"preset": preset, "augment": KINDS})[0]
        plain = our_step(path, {"preset": preset})[0]
        row(f"{preset}, {env}", duration(step), f"{sum(augmenting) / sum(stepping):.0%}", duration(plain))
