"""A study's results, as ``study.json`` holds them."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

from cswm_data.schema import from_json

RESULTS = "study.json"


@dataclass(frozen=True)
class Run:
    """One cell of the grid, with one seed."""

    cell: dict[str, Any]
    seed: int
    metrics: dict[str, float]
    folders: dict[str, str]
    """Each stage's job, from the study's folder."""
    failures: dict[str, str]


@dataclass(frozen=True)
class Results:
    title: str
    notes: str
    headline: list[str]
    correlate_with: str | None
    runs: list[Run]

    @property
    def cells(self) -> list[dict[str, Any]]:
        return list({repr(run.cell): run.cell for run in self.runs}.values())

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for name in run.metrics))

    def by_seed(self, cell: dict[str, Any], metric: str) -> dict[int, float]:
        return {run.seed: run.metrics[metric] for run in self.runs if run.cell == cell and metric in run.metrics}


def read_results(folder: Path) -> Results:
    return from_json(Results, (folder / RESULTS).read_bytes(), str(folder / RESULTS))


def numbers(result: dict[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    """Every number in a verb's result, under its dotted path."""
    for key, value in result.items():
        if isinstance(value, dict):
            yield from numbers(value, f"{prefix}.{key}")
        elif isinstance(value, int | float) and isfinite(value):
            yield f"{prefix}.{key}", float(value)
