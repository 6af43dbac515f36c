"""The report on a buffer."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cswm_data.buffer import Buffer
from cswm_data.counts import counted
from cswm_data.episode import STEPS_BEHIND
from cswm_data.summary import summarise_buffer
from cswm_rl.reports.page import Page
from cswm_rl.runs.slot_pictures import as_rgb, tiled

CLIPS, CLIP_FRAMES = 6, 40
MOST_BARS = 30


def _clips(page: Page, buffer: Buffer) -> None:
    clips = []
    for number in np.unique(np.linspace(0, len(buffer) - 1, CLIPS, dtype=int)):
        frames = buffer[number].frames
        clips.append(as_rgb(frames[max(0, len(frames) - CLIP_FRAMES) // 2 :][:CLIP_FRAMES].copy()))
    times = range(max(map(len, clips)))
    frames_by_time = [tiled(np.array([[clip[min(time, len(clip) - 1)] for clip in clips]])) for time in times]
    page.animation("clips", "The middles of episodes from across the buffer.", frames_by_time)


def _counts(page: Page, name: str, caption: str, values: NDArray[Any], unit: str) -> None:
    """A bar for each value, or for each bin if there are many."""
    places, counts = np.unique(values := values[np.isfinite(values)], return_counts=True)
    if not len(places):
        return
    if len(places) > MOST_BARS:
        counts, edges = np.histogram(values, MOST_BARS)
        places = (edges[:-1] + edges[1:]) / 2
    width = max(min(np.diff(places), default=1), (places[-1] - places[0]) / (3 * MOST_BARS))
    table = [[name, unit], *map(list, zip(places.tolist(), counts.tolist(), strict=True))]
    with page.figure(name, caption, table) as (axes,):
        axes.bar(places, counts, 0.8 * width, log=counts.max() > 30 * counts[counts > 0].min())
        axes.set(xlabel=name, ylabel=unit)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1 if len(places) == 1 else 2)
        axes.yaxis.set_major_formatter("{x:,g}")  # The logarithmic one writes mathematics, which STYLE turns off.


def report_buffer(page: Page, path: Path) -> None:
    buffer = Buffer(path)
    summary, info = summarise_buffer(buffer), buffer.info
    page.title = f"Buffer {path.name}"
    facts = {
        "Env": info.env or "none",
        "Frames": info.observation,
        "Actions": info.actions,
        "Size": f"{counted(len(buffer), 'episode')}, {counted(buffer.transitions, 'transition')}, "
        f"{summary['bytes'] / 1e6:.1f} MB",
        "Mean return": "not finite" if summary["return_mean"] is None else f"{summary['return_mean']:.4g}",
        **{
            key.replace("_", " ").capitalize(): value
            for key, value in info.origin.items()
            if key not in ("versions", STEPS_BEHIND)
        },
    }
    page.table([["", ""], *map(list, facts.items())])
    page.heading("Clips")
    _clips(page, buffer)
    page.heading("Counts")
    if info.actions.kind != "none":
        pooled = " The numbers of all axes are pooled." * (info.actions.kind == "continuous")
        _counts(page, "action", f"How often each action was taken.{pooled}", buffer.column("actions").ravel(), "count")
    _counts(page, "reward", "How often each reward was given.", buffer.column("rewards"), "steps")
    _counts(page, "length", "The lengths of the episodes, in steps.", np.diff(buffer.step_offsets), "episodes")
    page.heading("Duplicates")
    episodes = {frames.tobytes() for frames in np.split(buffer.frame_hashes, buffer.frame_offsets[1:-1])}
    page.text(
        f"{summary['distinct_frames']:,} of the {summary['frames']:,} frames are distinct, and "
        f"{len(episodes):,} of the {len(buffer):,} episodes. Repeats make held-out episodes less new."
    )
    _counts(
        page,
        "copies",
        "How often a distinct frame occurs.",
        np.unique(buffer.frame_hashes, return_counts=True)[1],
        "frames",
    )
