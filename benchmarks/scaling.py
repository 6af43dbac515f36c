"""Whole commands on small frames, which get keypoints, at the usual size of buffer, and at ten times that."""

import tempfile
from pathlib import Path

from benchmarks import buffers
from benchmarks.measure import Cost, command_cost, duration, header, ratio, row


def _costs(steps: int, folder: Path) -> dict[str, Cost]:
    data, run = folder / "pong.h5", folder / "run"
    collect = ("cswm-collect", "--env", "Pong", "--size", 50, 50, "--out", data, "--overwrite", "--steps")
    train = ("cswm-train", "--data", data, "--out", run, "--overwrite", "--steps")
    return {
        "collect": command_cost(*collect, steps),
        "inspect": command_cost("cswm", "inspect", data),
        "train, 1 step (start-up)": command_cost(*train, 1),
        "train, 300 steps": command_cost(*train, 300),
        "eval": command_cost("cswm", "eval", run),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        usual, large = (_costs(steps, Path(folder)) for steps in (50_000, 500_000))
        header("Command, on Pong", "50,000 steps", "500,000 steps (3.8 GB of frames)", "Time grows")
        for name, small in usual.items():
            cells = (f"{duration(cost.seconds)}, {cost.peak_mb:.0f} MB" for cost in (small, large[name]))
            row(name, *cells, ratio(large[name].seconds, small.seconds))
        data = buffers.collected("Pong", protocol="paper")
        cost = command_cost(
            "cswm-train", "--data", data, "--out", Path(folder, "paper"), "--preset", "paper", "--steps", 200
        )
        print(f"\nPeak memory of --preset paper on 1,000 paper episodes of Pong: {cost.peak_mb:.0f} MB")
