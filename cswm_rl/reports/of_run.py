"""The report on a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cswm_data.counts import counted
from cswm_envs.errors import InputError
from cswm_rl.agents.progress import RETURNS
from cswm_rl.agents.result_folder import was_made_from
from cswm_rl.evaluation.config import BASELINES, EvalConfig
from cswm_rl.evaluation.evaluate import evaluate_run
from cswm_rl.reports import curves, slots
from cswm_rl.reports.page import Page
from cswm_rl.runs.run import Run

RANKINGS = {"ranking": "Project's rule", "same_start": "From one start", "reference_ranking": "Reference rule (2019)"}
HORIZONS = (1, 2, 3, 5, 7, 10)


def _rankings(page: Page, scores: dict[str, Any]) -> None:
    lines: dict[str, dict[str, dict[int, float]]] = {}
    for key, title in RANKINGS.items():
        for horizon, column in scores[key].items():
            for name, found in (
                ("the model", column),
                *((label.strip(), column.get(name)) for name, label in BASELINES.items()),
            ):
                if found:
                    lines.setdefault(title, {}).setdefault(name, {})[int(horizon)] = found["hits_at_1"]
    for score, reason in scores["not_applicable"].items():
        page.text(f"The {score} does not apply: {reason}.")
    if not lines:
        return
    table = [
        [title, name, *point] for title, rule in lines.items() for name, line in rule.items() for point in line.items()
    ]
    colours = {name: f"C{number}" for number, name in enumerate(lines[RANKINGS["ranking"]])}
    with page.figure(
        "ranking", "H@1 by horizon, beside its baselines.", [["rule", "line", "steps", "hits_at_1"], *table], len(lines)
    ) as panels:
        for axes, (title, rule) in zip(panels, lines.items(), strict=True):
            for name, line in rule.items():
                axes.plot(
                    line.keys(), line.values(), "o-" if name == "the model" else ".--", color=colours[name], label=name
                )
            axes.set(title=title, xlabel="steps ahead", ylabel="H@1", ylim=(-0.02, 1.02))
        panels[0].figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, fontsize=8)


def _probes(page: Page, scores: dict[str, Any]) -> None:
    if not (probes := scores["probes"]):
        page.text("The data has no true positions to probe for.")
        return
    table = [[name, r2, scores["untrained_probes"][name]] for name, r2 in probes.items()]
    with page.figure(
        "probes",
        "R² of linear probes from the slots. Bars stop at 0.",
        [["coordinate", "trained", "untrained"], *table],
    ) as (axes,):
        for column, name in ((1, "trained"), (2, "untrained")):
            axes.barh(
                np.arange(len(table)) + 0.4 * column - 0.6, [max(0, row[column]) for row in table], 0.4, label=name
            )
        axes.set_yticks(range(len(table)), probes)
        axes.set(xlim=(0, 1), xlabel="R²", yinverted=True)
        axes.figure.legend(loc="outside lower center", ncols=2)


def report_run(page: Page, run: Run, agents: Sequence[Path]) -> None:
    for agent in agents:
        if not (agent / RETURNS).is_file():
            raise InputError(f"{agent} has no {RETURNS}. Give --agents folders that cswm agent wrote.")
    agents = agents or [
        path.parent for path in sorted(Path("agents").glob(f"*/{RETURNS}")) if was_made_from(path.parent, run)
    ]
    record, model, data, held_out, recipe = run.record, run.model, run.data, run.held_out, run.record.recipe
    page.title, episodes = f"Run {run.path.resolve().name}", held_out if len(held_out) else run.training
    facts = {
        "Data": ", ".join(source.path.name for source in record.data),
        "Env": record.env or "none",
        "Observations": f"{record.observation}; {recipe.stacking}",
        "Model": f"{recipe.encoder} encoder, {model.spec.slots} slots of {recipe.embedding_dim}",
        "Transition": f"{recipe.transition}, with actions {recipe.action_mode}",
        "Training": "imported"
        if record.imported
        else f"{recipe.objective} objective, {recipe.steps:,} updates, seed {recipe.seed}",
        "Shown below": counted(len(episodes), "held-out episode" if len(held_out) else "training episode"),
    }
    page.table([["", ""], *map(list, facts.items())])
    for name in run.changed_parts:
        page.text(f"The source of {name} has changed since this run was trained.")
    page.heading("Slots")
    slots.attention(page, model, data, episodes)
    if model.transition:
        page.heading("Predictions")
        (slots.imagined_play if model.spec.has_objects else slots.predictions)(page, model, data, episodes)
    page.heading("Scores")
    if len(held_out):
        scores = evaluate_run(run, EvalConfig(run.path, horizons=HORIZONS))
        _rankings(page, scores)
        _probes(page, scores)
    else:
        page.text("No episode was held out, so there are no scores.")
    page.heading("Training")
    curves.losses(page, run.path)
    if agents:
        page.heading("Agents")
        curves.returns(page, agents)
