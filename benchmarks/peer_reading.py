"""Times stable-worldmodel's readers. It runs in that library's own venv, and so imports nothing of ours."""

import itertools
import json
import statistics
import sys
import time
from pathlib import Path

import h5py
import numpy as np
from stable_worldmodel.data import get_format

if __name__ == "__main__":
    source, folder, frames, batch = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
    with h5py.File(source) as file:
        pixels, actions = file["frames"][:].transpose(0, 2, 3, 1), file["actions"][:].astype(np.float32)
        episodes = [
            {"pixels": list(pixels[start + number : stop + number]), "action": list(actions[start:stop, None])}
            for number, (start, stop) in enumerate(itertools.pairwise(file["step_offsets"][:]))
        ]
    medians = {}
    for name, suffix in (("hdf5", ".h5"), ("lance", ".lance"), ("folder", "")):
        with get_format(name).open_writer(folder / f"pong{suffix}") as writer:
            writer.write_episodes(episodes)
        windows, times = get_format(name).open_reader(folder / f"pong{suffix}", num_steps=frames), []
        for indices in np.random.default_rng(0).integers(len(windows), size=(100, batch)).tolist():
            start = time.perf_counter()
            read = windows.__getitems__(indices) if hasattr(windows, "__getitems__") else [windows[i] for i in indices]
            times.append(time.perf_counter() - start)
        medians[name] = statistics.median(times[50:])
    print(json.dumps(medians))
