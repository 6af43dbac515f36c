"""``cswm similarity`` with its three losses, and its encoder as a start for classifying."""

import os
from pathlib import Path
from typing import Any

import cswm_rl
from benchmarks import buffers
from benchmarks.measure import header, row
from benchmarks.trials import Scores, one_to_a_core, spread

FOLDER = buffers.FOLDER / "similarity"
SEEDS, LOSSES, ENVS = (1, 2, 3), ("poset", "classes", "triplet"), ("Shapes", "Pong")


def _learn(name: str, seed: int, loss: Any, env: str | None) -> Scores:
    source = {"data": buffers.collected(env, seed=seed)} if env else {"digits": Path(os.environ["CSWM_MNIST_DIR"])}
    return cswm_rl.learn_similarity(
        cswm_rl.SimilarityConfig(out=FOLDER / name, seed=seed, loss=loss, resume=True, **source)
    )


def _transfer(seed: int) -> Scores:
    return cswm_rl.transfer(cswm_rl.TransferConfig(FOLDER / f"digits-poset-{seed}", 100, 100, seed=seed))


LEARNED = {
    **{f"digits-{loss}-{seed}": (seed, loss, None) for seed in SEEDS for loss in LOSSES},
    **{f"{env}-poset-{seed}": (seed, "poset", env) for seed in SEEDS for env in ENVS},
}
JOBS: dict[str, tuple[Any, ...]] = {name: (_learn, name, *job) for name, job in LEARNED.items()}
TRANSFERS: dict[str, tuple[Any, ...]] = {f"digits-transfer-{seed}": (_transfer, seed) for seed in SEEDS}


def main() -> None:
    results = one_to_a_core(JOBS)
    header("MNIST", "AUC", "By seed")
    row("HOG", f"{results['digits-poset-1']['auc']['hog']:.3f}", "")
    for loss in LOSSES:
        areas = [result["auc"][loss] for name, result in results.items() if name.startswith(f"digits-{loss}")]
        row(loss, spread(areas, 3), ", ".join(f"{area:.3f}" for area in areas))
    print()
    header("Position error", *(methods := results["Pong-poset-1"]["position_error"]))
    for env in ENVS:
        errors = [result["position_error"] for name, result in results.items() if name.startswith(env)]
        row(env, *(spread((each[key] for each in errors), 2) for key in methods))
    print()
    header("100 labels", *(keys := ("finetune", "scratch", "linear", "linear_untrained")))
    runs = one_to_a_core(TRANSFERS).values()
    row("accuracy (%)", *(spread(100 * run[key] for run in runs) for key in keys))
