"""Random windows from a buffer on disk, against stable-worldmodel's formats on the same frames."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import buffers
from benchmarks.measure import alone, duration, header, ratio, row, seconds_per_call
from cswm_data.buffer import Buffer
from cswm_envs.spec import StackSpec
from cswm_rl.data.trajectories import Trajectories

FRAMES, BATCH = 11, 64


def our_batch(path: Path, memory_gb: float) -> tuple[float, float]:
    """Seconds to open the buffer, and then for each batch of frames and actions."""
    start = time.perf_counter()
    data = Trajectories([Buffer(path)], StackSpec(1), memory_gb)
    starts, rng = data.window_starts(np.arange(len(data.steps)), FRAMES - 1), np.random.default_rng(0)
    opening = time.perf_counter() - start

    def read() -> object:
        rows = rng.choice(starts, (BATCH, 1)) + np.arange(FRAMES)
        return data.observations(rows), None if data.actions is None else data.actions[rows]

    return opening, seconds_per_call(read)


def main() -> None:
    peer_python = os.environ.get("PEER_PYTHON")
    if not peer_python:
        print("Skipped: set PEER_PYTHON to the Python of a venv that has stable-worldmodel and hdf5plugin.")
        return
    path = buffers.collected("Pong", size=(50, 50))
    with tempfile.TemporaryDirectory() as folder:
        command = [peer_python, Path(__file__).with_name("peer_reading.py"), path, folder, FRAMES, BATCH]
        output = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout
    peers: dict[str, float] = json.loads(output.splitlines()[-1])
    header(f"{BATCH} windows of {FRAMES} frames", "Batch", "Against the fastest peer format", "Unpacking, once")
    for name, seconds in peers.items():
        row(f"stable-worldmodel, {name}", duration(seconds), ratio(min(peers.values()), seconds), "")
    for name, memory_gb in (("ours, from disk", 1e-9), ("ours, from memory", 1.0)):
        opening, seconds = alone(our_batch, path, memory_gb)
        row(name, duration(seconds), ratio(min(peers.values()), seconds), duration(opening))
