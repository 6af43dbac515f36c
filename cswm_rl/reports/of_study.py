"""The report on a study."""

from pathlib import Path
from typing import Any

from cswm_rl.reports.page import Page
from cswm_rl.studies.results import Results, read_results
from cswm_rl.studies.statistics import CONFIDENCE, correlation, joint_values, mean
from cswm_rl.studies.tables import Rows, headline_tables, label

LONGEST_LABEL = 28


def _short(text: Any) -> str:
    return str(text) if len(str(text)) <= LONGEST_LABEL else "…" + str(text)[-LONGEST_LABEL:]


def _against(page: Page, results: Results, metrics: list[str], key: str | None, name: str) -> None:
    """Each metric against one key, with a series for each setting of the others."""
    series: dict[str, list[dict[str, Any]]] = {}
    for cell in results.cells:
        series.setdefault(
            ", ".join(f"{other} = {_short(label(value))}" for other, value in cell.items() if other != key), []
        ).append(cell)
    values = [label(cell[key]) if key else "" for cell in next(iter(series.values()))]
    numeric = not any(isinstance(value, str) for value in values)
    points = [
        (metric, others, place, found)
        for metric in metrics
        for others, cells in series.items()
        for place, cell in enumerate(cells)
        if (found := mean(results, cell, metric))
    ]
    table = [[metric, others, values[place], found.mean, found.margin] for metric, others, place, found in points]
    caption = f"Means over seeds, with {CONFIDENCE:.0%} intervals."
    with page.figure(
        name, caption, [["metric", "series", key or "cell", "mean", "margin"], *table], len(metrics)
    ) as panels:
        for axes, metric in zip(panels, metrics, strict=True):
            drawn = []
            for number, others in enumerate(series):
                own = [
                    (values[place] if numeric else place + 0.4 * ((number + 0.5) / len(series) - 0.5), found)
                    for *of, place, found in points
                    if of == [metric, others]
                ]
                own.sort(key=lambda point: point[0])
                heights, margins = [found.mean for _, found in own], [found.margin or 0 for _, found in own]
                drawn.append(
                    axes.errorbar([x for x, _ in own], heights, margins, fmt="o-" if numeric else "o", capsize=3)
                )
            if not numeric:
                axes.set_xticks(range(len(values)), map(_short, values), rotation=25, ha="right")
                axes.set_xlim(-0.5, len(values) - 0.5)
            axes.set_title(metric, fontsize=8)
            axes.set_xlabel(key or "")
        if len(series) > 1:
            axes.figure.legend(drawn, series, loc="outside lower center", ncols=3, fontsize=8)


def _correlations(page: Page, results: Results, metrics: list[str]) -> None:
    chosen = results.correlate_with
    related = {metric: r for metric in metrics if metric != chosen and (r := correlation(results, metric)) is not None}
    if not related:
        return
    table: Rows = [
        ["metric", "value", chosen],
        *([metric, *pair] for metric in related for pair in joint_values(results, metric)),
    ]
    with page.figure("correlations", f"Every run's {chosen} against the other metrics.", table, len(related)) as panels:
        for axes, (metric, r) in zip(panels, related.items(), strict=True):
            axes.scatter(*zip(*joint_values(results, metric), strict=True), s=14)
            axes.set(title=f"r = {r:.2f}", ylabel=chosen)
            axes.set_xlabel(metric, fontsize=8)


def report_study(page: Page, folder: Path) -> None:
    results = read_results(folder)
    page.title = f"Study: {results.title}"
    metrics = [metric for metric in results.headline if metric in results.metrics]
    page.text(results.notes)
    for title, rows in headline_tables(results).items():
        page.heading(title)
        page.table(rows)
    if not metrics:
        page.text("No run has a score yet.")
        return
    page.heading("Plots")
    keys: list[str | None] = [
        key for key in results.cells[0] if any(cell[key] != results.cells[0][key] for cell in results.cells)
    ]
    for key in keys or [None]:
        _against(page, results, metrics, key, f"against-{key}" if key else "means")
    _correlations(page, results, metrics)
