"""What ``cswm-train`` scores with no flags and with ``--preset keypoint``, on seeds that no tuning has seen."""

from dataclasses import replace
from operator import itemgetter

from benchmarks.measure import header, row
from benchmarks.trials import Scores, Trial, hits, r2, run_all, spread

SEEDS, OBJECT_SEEDS = (1, 2, 3), (3,)  # The model of objects was tuned on seed 1.
PAPER = {"protocol": "paper"}
PONG, INVADERS = "Pong, whole games", "Space Invaders, whole games"
DEFAULTS = {
    name: [Trial(env, seed) for seed in OBJECT_SEEDS] for name, env in ((PONG, "Pong"), (INVADERS, "SpaceInvaders"))
}
DATA = {
    INVADERS: [Trial("SpaceInvaders", seed) for seed in SEEDS],
    "Moving MNIST": [Trial("MovingMNIST", seed, pools=(4000,)) for seed in SEEDS],
    PONG: [Trial("Pong", seed) for seed in SEEDS],
    "Pong, paper protocol": [Trial("Pong", seed, PAPER) for seed in SEEDS],
    "Space Invaders, paper protocol": [Trial("SpaceInvaders", seed, PAPER) for seed in SEEDS],
    **{game: [Trial(game, SEEDS[0])] for game in ("Seaquest", "MsPacman", "Riverraid")},
    "Shapes": [Trial("Shapes", seed, pools=(10_000,)) for seed in SEEDS],
    "Three-body": [Trial("ThreeBody", seed, pools=(1000,)) for seed in SEEDS],
}
GROUPS = {name: [replace(trial, train={"preset": "keypoint"}) for trial in trials] for name, trials in DATA.items()}


def _ranking(results: dict[str, list[Scores]]) -> None:
    baselines = ("chance", "no_transition", "shuffled_actions", "within_episode")
    header(
        "Data",
        "Pool",
        "1 step",
        "5 steps",
        "10 steps",
        "Chance",
        "No transition",
        "Shuffled actions",
        "Within the episode",
    )
    for name, runs in results.items():
        for table in ("ranking", *(key for key in runs[0] if key.startswith("pool_"))):
            cells = (
                *(hits(runs, steps, table=table) for steps in (1, 5, 10)),
                *(hits(runs, 10, baseline, table) for baseline in baselines),
            )
            row(name, f"{runs[0][table]['10']['pool']:,}", *cells)


def _probes(results: dict[str, list[Scores]]) -> None:
    header("Data", "Mean R²", "Untrained", "Compactness", "Modularity", "By coordinate")
    for name, runs in results.items():
        if probes := runs[0]["probes"]:
            shares = (spread((run[key] for run in runs), 2) for key in ("compactness", "modularity"))
            each = (f"{key} {r2(runs, itemgetter(key))}" for key in probes if name in (PONG, INVADERS))
            row(name, r2(runs), r2(runs, table="untrained_probes"), *shares, ", ".join(each))


def _tables(groups: dict[str, list[Trial]]) -> None:
    results = run_all(groups)
    _ranking(results)
    print()
    _probes(results)
    print()
    header("From one start, 10 steps", "With actions", "`--ignore-actions`", "Chance")
    firsts = {name: groups[name][0] for name in (PONG, INVADERS)}
    ignoring = {name: [replace(each, train=each.train | {"ignore_actions": True})] for name, each in firsts.items()}
    for name, blind in run_all(ignoring).items():
        runs = results[name]
        row(
            name,
            hits(runs, 10, table="same_start"),
            hits(blind, 10, table="same_start"),
            hits(runs, 10, "chance", "same_start"),
        )


def main() -> None:
    for title, groups in (("No flags", DEFAULTS), ("--preset keypoint", GROUPS)):
        print(f"\n{title}\n")
        _tables(groups)
