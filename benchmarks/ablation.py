"""The keypoint model with each ingredient removed in turn, in short runs on the buffers that it was tuned on."""

from operator import itemgetter
from typing import Any

from benchmarks.measure import header, row
from benchmarks.trials import Trial, hits, r2, run_all

TUNING_SEED, STEPS = 100, 1000
REMOVALS: dict[str, dict[str, Any]] = {
    "nothing": {},
    "place gate": {"encoder_options": {"place_weight": 0}},
    "margin on other windows": {"objective_options": {"far_margin": 0}},
    "profile read-out": {"objective_options": {"profile_weight": 0}},
    "coverage": {"encoder_options": {"coverage_weight": 0}},
    "action read-out": {"objective_options": {"action_weight": 0}},
    "one-step terms": {"objective_options": {"one_step_weight": 0}},
    "several steps (`--window 1 --batch-size 176`)": {"window": 1, "batch_size": 176},
    "third frame (`--stack 2`)": {"stack": 2},
}


def main() -> None:
    groups = {}
    for name, options in REMOVALS.items():
        train = {"preset": "keypoint", "steps": STEPS} | options
        groups[name] = [Trial("SpaceInvaders", TUNING_SEED, train=train)]
        if name != "action read-out":  # Moving MNIST has no actions.
            groups[name].append(Trial("MovingMNIST", TUNING_SEED, train=train | {"looks": 0}, pools=(4000,)))
    header(
        "Removed",
        "Space Invaders: 1 step",
        "10 steps",
        "One start",
        "Mean R²",
        "player_x",
        "Moving MNIST: 1 step",
        "10 steps",
        "Within",
    )
    for name, (game, *digits) in run_all(groups).items():
        invaders = (
            hits([game], 1),
            hits([game], 10),
            hits([game], 10, table="same_start"),
            r2([game]),
            r2([game], itemgetter("player_x")),
        )
        mnist = ("", "", "")
        if digits:
            mnist = (
                hits(digits, 1, table="pool_4000"),
                hits(digits, 10, table="pool_4000"),
                hits(digits, 10, "within_episode"),
            )
        row(name, *invaders, *mnist)
