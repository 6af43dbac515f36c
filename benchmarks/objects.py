"""The default model's objects in twelve games, against OCAtari's boxes, and in a world with more than it has seen."""

import json
import os
import statistics
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import torch

import cswm_rl
from benchmarks import buffers
from benchmarks.measure import header, row
from benchmarks.scores import OBJECT_SEEDS
from benchmarks.trials import Scores, Trial, fitted, one_to_a_core, spread
from cswm_data.buffer import Buffer
from cswm_envs.grid_world import CELL
from cswm_rl.evaluation.objects import as_boxes, score_boxes
from cswm_rl.metrics.detection import centres, match
from cswm_rl.models.calibration import untrained_model
from cswm_rl.simulation.rollouts import Rollouts

TUNED = ("Pong", "SpaceInvaders", "MsPacman", "Riverraid", "Seaquest", "FishingDerby")
OTHERS = ("Boxing", "Breakout", "Freeway", "Asterix", "Kangaroo", "Skiing")
FRESH_SEED, FRESH_STEPS, SHAPES_SEEDS = 1000, 4000, (2,)
SEEDS = dict.fromkeys((*TUNED, *OTHERS), 2) | dict.fromkeys(TUNED[:2], OBJECT_SEEDS[0])
"""The first two games share their runs with the ``scores`` suite."""
FEW, ALL = {"num_objects": 8, "most_objects": 3}, {"num_objects": 8}


def _true_boxes(game: str, buffer: Buffer) -> tuple[np.ndarray, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "ram.npz"), Path(folder, "boxes.npz")
        np.savez(given, ram=buffer.column("state/ram"), starts=buffer.frame_offsets[:-1])
        script = Path(__file__).with_name("ocatari_boxes.py")
        subprocess.run([os.environ["OCATARI_PYTHON"], script, game, given, found], check=True, capture_output=True)
        with np.load(found) as arrays:
            return arrays["boxes"], arrays["names"]


def _game(game: str) -> Scores:
    run = cswm_rl.Run(fitted(Trial(game, SEEDS[game])))
    buffer = Buffer(buffers.collected(game, seed=FRESH_SEED, steps=FRESH_STEPS))
    data, model, (true, names) = run.record.read([buffer]), run.model, _true_boxes(game, buffer)
    rollouts = Rollouts(model, data, np.arange(len(buffer)), (10,))
    found, rows = model.objects(rollouts.slots[rollouts.starts]), rollouts.starts
    # The player is scored against every true object, since it may be one that seldom moves.
    partners = match(as_boxes(found), true[rows, :, :4], names[rows] != "").partners
    steps, slots = found.controlled.numpy().nonzero()
    named = Counter(
        np.where(partners[steps, slots] >= 0, names[rows[steps], partners[steps, slots]], "nothing").tolist()
    )
    name, count = (named.most_common(1) or [("none found", 0)])[0]
    untrained = Rollouts(untrained_model(model, SEEDS[game], torch.empty), data, np.arange(len(buffer)), (10,))
    return score_boxes(rollouts, true) | {
        "controlled": [name, count / len(rows)],
        "untrained": score_boxes(untrained, true)["prediction"]["10"]["misses"],
    }


def _crowded_shapes(seed: int) -> Scores:
    run = cswm_rl.Run(fitted(Trial("Shapes", seed, {"env_kwargs": json.dumps(FEW)})))
    buffer = Buffer(buffers.collected("Shapes", seed=FRESH_SEED + seed, episodes=50, env_kwargs=json.dumps(ALL)))
    rollouts = Rollouts(run.model, run.record.read([buffer]), np.arange(len(buffer)), (10,))
    last = torch.cat([path[:, -1] for path in rollouts.paths(rollouts.starts)])
    start, end = (
        centres(as_boxes(run.model.objects(each)))[:, None] // CELL for each in (rollouts.slots[rollouts.starts], last)
    )
    then, now = (buffer.column("state/positions")[rollouts.starts + steps, :, None] for steps in (0, 10))
    right = ((then == start) & (now == end)).all(axis=3).any(axis=2)
    return {"right": float(right.mean()), "unmoved": float((then == now).all(axis=3).mean())}


def main() -> None:
    if "OCATARI_PYTHON" not in os.environ:
        raise SystemExit("Set OCATARI_PYTHON to the Python of a venv that has OCAtari; docs/objects.md says how.")
    jobs = {f"objects-{game}": (_game, game) for game in (*TUNED, *OTHERS)}
    results = one_to_a_core(jobs | {f"objects-shapes-{seed}": (_crowded_shapes, seed) for seed in SHAPES_SEEDS})
    header("Game", "F", "Overlap", "Controlled", "Misses", "Still", "Velocity", "Untrained", "Share", "Error")
    table = {}
    for game in (*TUNED, *OTHERS):
        result = results[f"objects-{game}"]
        found, ahead, (name, share) = result["detection"], result["prediction"]["10"], result["controlled"]
        misses = [ahead[key] for key in ("misses", "stay_still", "keep_velocity")]
        table[game] = [found["f"], found["overlap"], *misses, result["untrained"], ahead["share_of_trivial"]]
        cells = [f"{value:.2f}" for value in table[game]]
        row(game, *cells[:2], f"{name}, {share:.0%}", *cells[2:], f"{ahead['error']:.1f}")
    for name, games in (("Mean of the first six", TUNED), ("Mean of the others", OTHERS), ("Mean", tuple(table))):
        cells = [f"{statistics.fmean(column):.2f}" for column in zip(*map(table.get, games), strict=True)]
        row(name, *cells[:2], "", *cells[2:], "")
    shapes = [results[f"objects-shapes-{seed}"] for seed in SHAPES_SEEDS]
    right, unmoved = (spread(100 * each[key] for each in shapes) for key in ("right", "unmoved"))
    print(
        f"\nShapes, from 3 objects to 8: {right}% are in the right cell after 10 steps, and {unmoved}% have not moved."
    )
