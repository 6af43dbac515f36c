"""A study's tables, as rows of cells, and as CSV and Markdown."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from cswm_data.files import replacing
from cswm_rl.studies.results import Results
from cswm_rl.studies.statistics import CONFIDENCE, Estimate, correlation, mean, paired_difference, pairs

Rows = list[list[Any]]
"""The first row is the header."""


def label(value: Any) -> Any:
    """A grid value as it was typed. Numbers stay numbers."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, bool | list | tuple | dict) else value


def _labels(cell: dict[str, Any]) -> list[Any]:
    return list(map(label, cell.values()))


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """A spreadsheet would run text that begins like a formula, so that gets a leading apostrophe."""
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell for cell in row]
            for row in rows
        )


def _interval(estimate: Estimate) -> list[Any]:
    ends = ["", ""] if estimate.margin is None else [estimate.mean - estimate.margin, estimate.mean + estimate.margin]
    return [estimate.mean, *ends, estimate.count]


def full_tables(results: Results) -> dict[str, Rows]:
    """Of every metric, by file name."""
    keys, metrics, interval = list(results.cells[0]), results.metrics, ["mean", "low", "high", "seeds"]
    return {
        "results.csv": [
            [*keys, "seed", "metric", "value"],
            *([*_labels(run.cell), run.seed, *entry] for run in results.runs for entry in run.metrics.items()),
        ],
        "means.csv": [
            [*keys, "metric", *interval],
            *(
                [*_labels(cell), metric, *_interval(found)]
                for cell in results.cells
                for metric in metrics
                if (found := mean(results, cell, metric))
            ),
        ],
        "differences.csv": [
            [*keys, "changed", "against", "metric", *interval],
            *(
                [*_labels(cell), key, label(base[key]), metric, *_interval(found)]
                for cell, key, base in pairs(results)
                for metric in metrics
                if (found := paired_difference(results, cell, base, metric))
            ),
        ],
        "correlations.csv": [
            ["metric", "with", "pearson_r"],
            *(
                [metric, results.correlate_with, r]
                for metric in metrics
                if (r := correlation(results, metric)) is not None
            ),
        ],
    }


def headline_tables(results: Results) -> dict[str, Rows]:
    """Of the headline metrics, by title. Tables with nothing in them are left out."""
    keys, metrics = list(results.cells[0]), results.headline

    def seeds(cell: dict[str, Any]) -> int:
        return min((len(found) for metric in metrics if (found := results.by_seed(cell, metric))), default=0)

    others = [metric for metric in metrics if metric != results.correlate_with]
    tables: dict[str, Rows] = {
        f"Means and {CONFIDENCE:.0%} intervals": [
            [*keys, "seeds", *metrics],
            *(
                [*_labels(cell), seeds(cell), *(mean(results, cell, metric) or "n/a" for metric in metrics)]
                for cell in results.cells
            ),
        ],
        "Differences, paired by seed": [
            [*keys, "minus", *metrics],
            *(
                [
                    *_labels(cell),
                    f"{key} = {label(base[key])}",
                    *(paired_difference(results, cell, base, metric) or "n/a" for metric in metrics),
                ]
                for cell, key, base in pairs(results)
            ),
        ],
        f"Correlation with {results.correlate_with}": [
            ["metric", "Pearson's r"],
            *([metric, f"{r:.2f}"] for metric in others if (r := correlation(results, metric)) is not None),
        ],
        "Failures": [
            [*keys, "seed", "stage", "reason"],
            *([*_labels(run.cell), run.seed, *failure] for run in results.runs for failure in run.failures.items()),
        ],
    }
    return {title: rows for title, rows in tables.items() if len(rows) > 1}


def markdown(results: Results) -> str:
    def plain(cell: Any) -> str:
        # An underscore between two letters is no emphasis, and metrics have many.
        special = r"[\\|<>\[\]`*&~#$]|(?<![^\W_])_|_(?![^\W_])"
        return re.sub(special, r"\\\g<0>", " ".join(str(cell).split()))

    parts = [f"# {plain(results.title)}"]
    for title, (header, *rows) in headline_tables(results).items():
        lines = ("| " + " | ".join(map(plain, row)) + " |" for row in (header, ["---"] * len(header), *rows))
        parts += [f"## {plain(title)}", "\n".join(lines)]
    return "\n\n".join(parts)
