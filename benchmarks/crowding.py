"""Every verb that trains, alone and beside a program that keeps one core busy."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks import buffers
from benchmarks.measure import command_cost, duration, header, row
from cswm_data.collection.workers import ONE_THREAD

REPEATS = 3
ALWAYS_SPINNING = {"GOMP_SPINCOUNT": "300000"}


@contextmanager
def _busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            yield
        finally:
            other.kill()


def _pair(words: tuple[object, ...], baseline: dict[str, str]) -> tuple[str, str]:
    """The two take turns, so that a drift of the machine meets both."""
    times = [[command_cost(*words, environment=each).seconds for each in ({}, baseline)] for _ in range(REPEATS)]
    ours, theirs = map(median, zip(*times, strict=True))
    return duration(ours), f"{ours / theirs:.2f}x"


def main() -> None:
    data, run = buffers.collected("Pong", size=(50, 50)), buffers.barely_trained("keypoint")
    with tempfile.TemporaryDirectory() as folder:
        short = ("--episodes", 1)
        verbs = {
            "train": ("--data", data, "--preset", "keypoint", "--steps", 200),
            "similarity": ("--data", buffers.collected("Pong", steps=10_000, size=(50, 50)), "--steps", 200),
            "agent": (run, "--features", "finetune", "--steps", 4096, *short),
            "imagine": (
                run,
                "--rounds",
                1,
                "--collect-steps",
                2000,
                "--train-steps",
                50,
                "--imagined-steps",
                20_000,
                *short,
            ),
            "transfer": (run, "--labels", 100, "--linear-labels", 1000, "--steps", 60),
        }
        header("Verb", "Quiet", "Against spinning threads", "One core busy", "Against one thread")
        for verb, options in verbs.items():
            out = () if verb == "transfer" else ("--out", Path(folder, verb), "--overwrite")
            quiet = _pair(("cswm", verb, *options, *out), ALWAYS_SPINNING)
            with _busy_core():
                row(verb, *quiet, *_pair(("cswm", verb, *options, *out), ONE_THREAD))
