"""Timing calls and commands, and printing the results."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import loky


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def seconds_per_call(call: Callable[[], object], budget: float = 2.0, warm_up: int = 2) -> float:
    """The median over at least three calls, and as many more as fit in ``budget`` seconds."""
    for _ in range(warm_up):
        call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def alone(function: Callable[..., Any], *arguments: object, environment: dict[str, str] | None = None) -> Any:
    """Calls a function in a new process, whose allocator no other measurement has warmed."""
    with loky.ProcessPoolExecutor(1, env=environment) as pool:
        return pool.submit(function, *arguments).result()


def command_cost(*words: object, environment: dict[str, str] | None = None) -> Cost:
    """Of a whole command from this environment's scripts folder."""
    # A child starts with its parent's peak memory, so a small go-between runs the command.
    script = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    program = Path(sys.executable).with_name(str(words[0]))
    result = subprocess.run(
        [sys.executable, "-c", script, program, *map(str, words[1:])],
        capture_output=True,
        text=True,
        env=os.environ | (environment or {}),
    )
    if result.returncode:
        raise RuntimeError(result.stderr)
    seconds, peak = map(float, result.stdout.split())
    return Cost(seconds, peak / (1e6 if os.uname().sysname == "Darwin" else 1e6 / 1024))


def header(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def duration(seconds: float) -> str:
    return (
        f"{seconds:.1f} s"
        if seconds >= 2
        else f"{seconds * 1e3:.0f} ms"
        if seconds >= 0.02
        else f"{seconds * 1e3:.2f} ms"
    )


def ratio(baseline: float, ours: float) -> str:
    return f"{baseline / ours:.1f}x"
