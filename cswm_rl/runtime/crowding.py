"""Sharing the cores with other programs.

PyTorch's idle threads spin, which is fastest on a quiet machine, and three times as slow once another program takes a
core. Fewer threads would round sums differently, and a seed would no longer fix the weights. But GNU OpenMP stops
spinning while it has more threads than there are cores, so some idle ones are added for as long as others are busy.
"""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch

LOOK_SECONDS = 0.3
BUSY_CORES = 0.25
PARALLEL_NUMBERS = 2**18  # Enough for PyTorch to start a team of threads.


def _seconds_of_others(cores: set[int]) -> float:
    names = {f"cpu{core}" for core in cores}
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    ticks = sum(int(count) for name, *counts in rows if name in names for count in counts[:3])  # User, nice, system.
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


def _hold_a_team(released: threading.Event) -> None:
    torch.ones(PARALLEL_NUMBERS)
    released.wait()


@contextmanager
def _idle_teams(count: int) -> Iterator[None]:
    released = threading.Event()
    holders = [threading.Thread(target=_hold_a_team, args=(released,), daemon=True) for _ in range(count)]
    for holder in holders:
        holder.start()
    try:
        yield
    finally:
        released.set()
        for holder in holders:
            holder.join()


def _watch(threads: int, finished: threading.Event) -> None:
    cores = os.sched_getaffinity(0)
    spare, crowded = max(0, len(cores) - threads), False
    used, moment = _seconds_of_others(cores), time.monotonic()
    with ExitStack() as teams:
        while not finished.wait(LOOK_SECONDS):
            before, earlier, used, moment = used, moment, _seconds_of_others(cores), time.monotonic()
            was_crowded, crowded = crowded, (used - before) / (moment - earlier) > spare + BUSY_CORES
            if crowded and not was_crowded:
                teams.enter_context(_idle_teams(1 + spare // (threads - 1)))
            if not crowded:
                teams.close()


@contextmanager
def making_way() -> Iterator[None]:
    if sys.platform != "linux" or torch.get_num_threads() == 1:
        yield
        return
    finished = threading.Event()
    watcher = threading.Thread(target=_watch, args=(torch.get_num_threads(), finished), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
