"""A training step on a GPU: replayed as a graph, launched kernel by kernel, and in plain PyTorch."""

from pathlib import Path
from typing import Any
from unittest import mock

import torch

from benchmarks import buffers
from benchmarks.measure import duration, header, ratio, row
from benchmarks.training import baseline_step, our_step


def main() -> None:
    if not torch.cuda.is_available():
        raise SystemExit("This suite needs a CUDA device.")
    pong, videos = buffers.collected("Pong"), buffers.collected("MovingMNIST")
    cases: dict[str, tuple[Path, dict[str, Any]]] = {
        "paper, Pong": (pong, {}),
        "thesis, Moving MNIST": (videos, {"preset": "thesis"}),
        "keypoint, Pong": (pong, {"preset": "keypoint"}),
        "keypoint, Moving MNIST": (videos, {"preset": "keypoint"}),
    }
    header("Preset and data", "Step", "Without the graph", "Plain", "Tuned", "Against plain", "Against tuned")
    for name, (path, options) in cases.items():
        ours, spec, batch_size = our_step(path, options)
        with mock.patch("cswm_rl.training.trainer.Replayed", lambda differentiate, device: differentiate):
            eager = our_step(path, options)[0]
        baselines = [baseline_step(spec, batch_size, tuned) for tuned in (False, True) if spec.transition == "paper"]
        cells = [*map(duration, baselines), *(ratio(seconds, ours) for seconds in baselines)]
        row(name, duration(ours), duration(eager), *(cells or [""] * 4))
