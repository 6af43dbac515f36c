"""``cswm eval``."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import cswm_rl
from cswm_data.counts import counted
from cswm_rl.cli.agent import returns_as_text
from cswm_rl.cli.parsing import report
from cswm_rl.evaluation.config import BASELINES

MISSES = {"misses": "the model", "stay_still": "stay still", "keep_velocity": "keep the velocity"}


def _ranking_table(title: str, by_horizon: dict[str, dict[str, Any]]) -> list[str]:
    columns = list(by_horizon.values())
    if not columns:
        return []
    rows = [(title, [f"{horizon} step{'s' * (horizon != '1')}" for horizon in by_horizon])]
    for key in (key for key in columns[0] if key.startswith("hits_at_") or key == "mrr"):
        rows.append((f"  {key.replace('hits_at_', 'h@').upper()}", [f"{column[key]:.1%}" for column in columns]))
        for name, label in BASELINES.items() if key == "hits_at_1" else ():
            if columns[0].get(name):
                rows.append((f"    {label}", [f"{column[name][key]:.1%}" for column in columns]))
    rows.append(("  pool", [str(column["pool"]) for column in columns]))
    return ["", *(f"{label:<24}" + "".join(f"{cell:>10}" for cell in cells) for label, cells in rows)]


def _object_lines(scores: dict[str, Any] | None) -> list[str]:
    if not scores:
        return []
    found, columns = scores["detection"], scores["prediction"]
    lines = ["", f"Objects are found with F {found['f']:.3f}, and a median overlap of {found['overlap'] or 0:.2f}."]
    lines += [f"{'Misses':<24}" + "".join(f"{counted(int(steps), 'step'):>10}" for steps in columns)] * bool(columns)
    for key, label in MISSES.items() if columns else ():
        lines.append(f"  {label:<22}" + "".join(f"{column[key]:>10.1%}" for column in columns.values()))
    return lines


def as_text(scores: dict[str, Any]) -> str:
    if "return_mean" in scores:
        return returns_as_text(scores)
    seen = scores["starts_seen_in_training"]
    episodes = counted(scores["episodes"], "episode" if seen is None else "held-out episode")
    lines = [
        f"{scores['run']} on {episodes}. "
        + (
            "It comes from an imported model, whose training data is not known."
            if seen is None
            else f"{seen:.0%} of the starting observations also occur in training."
        ),
        *(f"The {score} does not apply: {reason}." for score, reason in scores["not_applicable"].items()),
        *_ranking_table("Project's rule", scores["ranking"]),
        *_ranking_table("From one start", scores["same_start"]),
        *_ranking_table("Reference rule (2019)", scores["reference_ranking"]),
        *_object_lines(scores["objects"]),
    ]
    if scores["probes"]:
        untrained = scores["untrained_probes"]
        rows = {name: (r2, untrained[name]) for name, r2 in scores["probes"].items()}
        rows["mean"] = (fmean(scores["probes"].values()), fmean(untrained.values()))
        lines += ["", f"{'Linear probes, R^2':<24}{'trained':>10}{'untrained':>10}"]
        lines += [f"  {name:<22}{ours:>10.2f}{baseline:>10.2f}" for name, (ours, baseline) in rows.items()]
        lines += [
            f"  {name:<22}{scores[name]:>10.2f}" for name in ("compactness", "modularity") if scores[name] is not None
        ]
    return "\n".join(lines)


def main(arguments: Sequence[str]) -> None:
    report(cswm_rl.EvalConfig, "eval", arguments, lambda config: cswm_rl.evaluate(config), as_text)
