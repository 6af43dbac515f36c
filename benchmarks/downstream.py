"""``cswm transfer`` on the Moving MNIST runs of the ``scores`` suite."""

from typing import Any

import cswm_rl
from benchmarks.measure import header, row
from benchmarks.scores import GROUPS
from benchmarks.trials import Scores, Trial, one_to_a_core, run_all, spread

TRIALS, LABELS = GROUPS["Moving MNIST"], (6000, 600, 100)


def _transfer(trial: Trial, labels: int) -> Scores:
    """The SVM gets all the labels once, and otherwise as many as the fine-tuning."""
    linear_labels = None if labels == LABELS[0] else labels
    return cswm_rl.transfer(cswm_rl.TransferConfig(trial.folder, labels, linear_labels, seed=trial.seed))


JOBS: dict[str, tuple[Any, ...]] = {
    f"transfer-{labels}-{trial.seed}": (_transfer, trial, labels) for labels in LABELS for trial in TRIALS
}


def main() -> None:
    run_all({"runs": TRIALS})
    results = one_to_a_core(JOBS)
    header("Protocol", "Labels", "The run", "Random weights", "Difference")
    for name, ours, theirs, count in (
        ("fine-tuned", "finetune", "scratch", "labels"),
        ("linear SVM", "linear", "linear_untrained", "linear_labels"),
    ):
        for labels in LABELS:
            runs = [results[f"transfer-{labels}-{trial.seed}"] for trial in TRIALS]
            scores = (spread(100 * run[key] for run in runs) for key in (ours, theirs))
            row(name, f"{runs[0][count]:,}", *scores, spread(100 * (run[ours] - run[theirs]) for run in runs))
