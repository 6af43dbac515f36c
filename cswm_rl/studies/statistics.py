"""Means with intervals over seeds, paired differences, and correlations."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from cswm_rl.studies.results import Results

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None
    """Half of Student's interval. One value gives none."""
    count: int

    @classmethod
    def of(cls, values: Iterable[float]) -> "Estimate | None":
        if not len(sample := np.fromiter(values, float)):
            return None
        if len(sample) == 1:
            return cls(float(sample[0]), None, 1)
        quantile = stats.t.ppf((1 + CONFIDENCE) / 2, len(sample) - 1)
        return cls(float(sample.mean()), float(quantile * sample.std(ddof=1) / len(sample) ** 0.5), len(sample))

    def __str__(self) -> str:
        digits = 3 if abs(self.mean) < 10 else 1
        return f"{self.mean:.{digits}f}" + ("" if self.margin is None else f" ± {self.margin:.{digits}f}")


def mean(results: Results, cell: dict[str, Any], metric: str) -> Estimate | None:
    return Estimate.of(results.by_seed(cell, metric).values())


def pairs(results: Results) -> Iterator[tuple[dict[str, Any], str, dict[str, Any]]]:
    """Each cell, a key, and the cell that differs from it only in having that key's first value."""
    first = results.cells[0]
    for cell in results.cells:
        yield from ((cell, key, cell | {key: first[key]}) for key in cell if cell[key] != first[key])


def paired_difference(results: Results, cell: dict[str, Any], base: dict[str, Any], metric: str) -> Estimate | None:
    ours, theirs = results.by_seed(cell, metric), results.by_seed(base, metric)
    return Estimate.of(ours[seed] - theirs[seed] for seed in ours if seed in theirs)


def joint_values(results: Results, metric: str) -> list[tuple[float, float]]:
    """A metric beside the chosen one, for every run that has both."""
    chosen = results.correlate_with or ""
    return [
        (run.metrics[metric], run.metrics[chosen]) for run in results.runs if {metric, chosen} <= run.metrics.keys()
    ]


def correlation(results: Results, metric: str) -> float | None:
    """Pearson's r over all runs. It needs three, and that both metrics vary."""
    values = np.array(joint_values(results, metric))
    return float(np.corrcoef(values.T)[0, 1]) if len(values) > 2 and np.ptp(values, axis=0).all() else None
