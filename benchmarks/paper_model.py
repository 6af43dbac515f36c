"""``--preset paper`` on the paper's Pong data: its scores, and whether the default precision trains as float32 does."""

from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.measure import header, row
from benchmarks.trials import Trial, hits, run_all, spread
from cswm_rl.runs.record import EVENTS

BUFFER_SEED, SEEDS, COMPARED_STEPS = 1, (0, 1, 2), (50, 100, 200)


def _trials(**train: object) -> list[Trial]:
    return [
        Trial("Pong", BUFFER_SEED, {"protocol": "paper"}, {"preset": "paper", "seed": seed, **train}) for seed in SEEDS
    ]


def _losses(run: Path) -> dict[int, float]:
    return {event.step: event.value for event in EventAccumulator(str(run / EVENTS)).Reload().Scalars("loss/total")}


def main() -> None:
    groups = {"default": _trials(), "float32": _trials(precision="float32", steps=COMPARED_STEPS[-1])}
    runs = run_all(groups)["default"]
    header("Rule", "1 step", "5 steps", "10 steps", "Chance", "No transition")
    for rule, table in (("reference", "reference_ranking"), ("project's", "ranking")):
        baselines = (hits(runs, 1, baseline, table) for baseline in ("chance", "no_transition"))
        row(rule, *(hits(runs, steps, table=table) for steps in (1, 5, 10)), *baselines)
    print()
    header("Loss", *(f"step {step}" for step in COMPARED_STEPS))
    for precision, trials in groups.items():
        curves = [_losses(trial.folder) for trial in trials]
        row(precision, *(spread((curve[step] for curve in curves), 4) for step in COMPARED_STEPS))
