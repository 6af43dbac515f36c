"""The buffers and runs that the benchmarks use, made once and kept."""

import re
from pathlib import Path
from typing import Any

import numpy as np

import cswm_rl
from cswm_data.episode import BufferInfo, Episode
from cswm_data.writer import write_buffer
from cswm_envs.spec import ActionSpec, ObservationSpec

FOLDER = Path(__file__).with_name(".cache")


def collected(env: str, **options: Any) -> Path:
    path = FOLDER / (re.sub(r"\W+", "-", f"{env} {options}").strip("-") + ".h5")
    return path if path.exists() else cswm_rl.collect(cswm_rl.CollectConfig(env, path, resume=True, **options))


def noise() -> Path:
    path, rng, steps = FOLDER / "noise.h5", np.random.default_rng(0), 100
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        never = np.zeros(steps, bool)
        episodes = (
            Episode(
                rng.integers(0, 256, (steps + 1, 3, 50, 50), np.uint8),
                rng.integers(6, size=steps),
                never.astype("f"),
                never,
                never,
            )
            for _ in range(100)
        )
        write_buffer(path, BufferInfo(ObservationSpec((50, 50)), ActionSpec("discrete", 6)), episodes)
    return path


def barely_trained(preset: Any) -> Path:
    """A Pong run for timing, on which the values of the weights have no bearing."""
    return cswm_rl.train(
        cswm_rl.TrainConfig((collected("Pong"),), FOLDER / preset, preset=preset, steps=1, overwrite=True)
    )
