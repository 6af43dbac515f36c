"""Options of the keypoint model, and harder worlds, in short runs of one seed."""

import json
from typing import Any

from benchmarks.ablation import STEPS, TUNING_SEED
from benchmarks.measure import header, row
from benchmarks.trials import Trial, hits, r2, run_all


def _short(env: str, collect: dict[str, Any] | None = None, **train: Any) -> list[Trial]:
    return [Trial(env, TUNING_SEED, collect or {}, {"preset": "keypoint", "steps": STEPS} | train)]


def _shapes(**env_kwargs: int) -> list[Trial]:
    return _short("Shapes", {"env_kwargs": json.dumps(env_kwargs)})


GROUPS = {
    "Pong, `--stack 1`": _short("Pong", stack=1),
    "Pong, `--stack 1 --memory 3`": _short("Pong", stack=1, memory=3),
    "Pong, sticky 0.25": _short("Pong", {"sticky": 0.25}),
    "Pong, sticky 0.25, `--outcomes 4`": _short("Pong", {"sticky": 0.25}, outcomes=4),
    "Shapes": _shapes(),
    "Shapes, five objects with two looks": _shapes(looks=2),
    "Shapes, two to five objects": _shapes(fewest_objects=2),
}


def main() -> None:
    header("Data and options", "1 step", "10 steps", "Within the episode", "From one start", "Mean R²")
    for name, runs in run_all(GROUPS).items():
        row(
            name,
            hits(runs, 1),
            hits(runs, 10),
            hits(runs, 10, "within_episode"),
            hits(runs, 10, table="same_start"),
            r2(runs),
        )
