"""The default preset against the keypoint one: training, encoding, and SB3's PPO with all its defaults."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import cswm_rl
from benchmarks import buffers
from benchmarks.collection import bare_step
from benchmarks.measure import Cost, alone, command_cost, duration, header, ratio, row, seconds_per_call

PRESETS, GAMES, BATCH = ("default", "keypoint"), ("Pong", "SpaceInvaders", "MsPacman", "Riverraid"), 16
PPO = """
import sys
from stable_baselines3 import PPO
from cswm_rl.sb3 import make_env, policy_kwargs
PPO("CnnPolicy", make_env(sys.argv[1], n_envs=8, seed=0), policy_kwargs=policy_kwargs(sys.argv[1])).learn(1)
"""


def _compare(name: str, costs: list[Cost]) -> None:
    row(name, *(f"{duration(cost.seconds)}, {cost.peak_mb:,.0f} MB" for cost in costs), ratio(costs[1][0], costs[0][0]))


def encoding(path: Path) -> float:
    """Seconds for each observation, in batches from all over a buffer."""
    run = cswm_rl.Run(path)
    batches = run.data.observations(np.random.default_rng(0).integers(len(run.data.frame_ids), size=(20, BATCH)))
    return seconds_per_call(lambda: [run.model.encode(batch) for batch in batches]) / (BATCH * len(batches))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        train, runs = partial(command_cost, "cswm-train", "--data"), [Path(folder, preset) for preset in PRESETS]
        header("On Pong", "Default", "Keypoint", "Ratio")
        _compare("`cswm-train`", [train(buffers.collected("Pong"), "--out", run, "--preset", run.name) for run in runs])
        _compare("PPO, one rollout and its epochs", [command_cost("python", "-c", PPO, run) for run in runs])
        print()
        header(f"`encode` at batch {BATCH}", "An observation", "A step of the emulator", "Ratio")
        for game in GAMES:
            train(buffers.collected(game), "--out", run := Path(folder, game), "--steps", 5)
            ours, bare = alone(encoding, run), alone(bare_step, game)
            row(game, duration(ours), duration(bare), ratio(bare, ours))
