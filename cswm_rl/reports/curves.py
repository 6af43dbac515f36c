"""A run's report: its losses, and its agents' returns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cswm_rl.agents.progress import RECENT_EPISODES, read_returns
from cswm_rl.reports.page import Page
from cswm_rl.runs.record import EVENTS


def losses(page: Page, run: Path) -> None:
    if not (run / EVENTS).is_dir():
        page.text("This run has no record of its training.")
        return
    events = EventAccumulator(str(run / EVENTS), size_guidance={"scalars": 0}).Reload()
    curves = {tag: events.Scalars(tag) for tag in events.Tags()["scalars"]}
    table = [
        ["curve", "step", "value"],
        *([tag, event.step, event.value] for tag, curve in curves.items() for event in curve),
    ]
    groups = [group for group in ("loss/", "held_out/hits") if any(tag.startswith(group) for tag in curves)]
    if groups:
        with page.figure(
            "training", "The terms of the loss, and scores on held-out episodes.", table, len(groups)
        ) as panels:
            for axes, group in zip(panels, groups, strict=True):
                for tag in (tag for tag in curves if tag.startswith(group)):
                    steps, values = zip(*((event.step, event.value) for event in curves[tag]), strict=True)
                    axes.plot(
                        steps,
                        values,
                        marker="." if len(steps) < 20 else "",
                        label=tag.partition("/")[2].replace("_", " "),
                    )
                axes.set(xlabel="update", ylabel="loss" if group == "loss/" else "H@1")
                axes.legend(fontsize=7)


def returns(page: Page, agents: Sequence[Path], names: Sequence[str] = ()) -> None:
    curves = [np.array(read_returns(agent)).reshape(-1, 3) for agent in agents]
    names = names or [agent.resolve().name for agent in agents]
    table = [[name, *episode] for name, curve in zip(names, curves, strict=True) for episode in curve.tolist()]
    caption = f"The mean return of the last {RECENT_EPISODES} training episodes."
    with page.figure("returns", caption, [["agent", "step", "seconds", "return"], *table], panels=2) as panels:
        for column, (axes, unit) in enumerate(zip(panels, ("steps of the agent", "seconds"), strict=True)):
            lines = []
            for curve in curves:
                sums = np.convolve(curve[:, 2], np.ones(RECENT_EPISODES))[: len(curve)] if len(curve) else curve[:, 2]
                lines += axes.plot(curve[:, column], sums / np.minimum(1 + np.arange(len(curve)), RECENT_EPISODES))
            axes.set(xlabel=unit, ylabel="return")
            axes.locator_params(axis="x", nbins=5)
        panels[0].legend(lines, names)
