"""Files of every released format version must open, whole, in every later release. Never rewrite them."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import cswm_rl
from cswm_data import episode
from cswm_data.buffer import Buffer
from cswm_rl.data.trajectories import Trajectories
from cswm_rl.sb3 import make_env
from cswm_rl.training import run_folder

NEWEST = max(episode.FORMAT_VERSION, run_folder.FORMAT_VERSION)


@pytest.mark.parametrize("preset", ["default", "paper", "looks"])
@pytest.mark.parametrize("version", range(1, NEWEST + 1))
def test_stored_buffers_and_runs_still_give_the_same_numbers(tmp_path, version, preset):
    folder = shutil.copytree(Path(__file__).with_name("files") / f"format_{version}", tmp_path / "stored")
    expected, buffer, run = (
        json.loads((folder / "expected.json").read_text()),
        Buffer(folder / "buffer.h5"),
        folder / preset,
    )
    assert (buffer.digest, buffer.transitions, buffer[2].state["positions"].shape) == (
        expected["digest"],
        36,
        (13, 5, 2),
    )
    model, data = cswm_rl.load(run), Trajectories([buffer], run_folder.read_record(run).recipe.stacking)
    slots = model.encode(data.observations(np.array([5])))
    assert slots.flatten().tolist() == pytest.approx(expected[preset]["slots"], abs=1e-3)
    assert model.predict(slots, [3]).flatten().tolist() == pytest.approx(expected[preset]["predicted"], abs=1e-3)
    assert model.encode(make_env(run).reset()).shape == slots.shape
    # A rewritten copy has another digest, so only the stored hashes can tell its training episodes.
    renamed = shutil.copy(buffer.path, tmp_path / "other.h5")
    with h5py.File(renamed, "r+") as file:
        held_out = run_folder.read_record(run).data[0].held_out[0]
        file["frames"][file["frame_offsets"][held_out]] = 0
    for data_path in (None, renamed):
        assert cswm_rl.evaluate(cswm_rl.EvalConfig(run, data_path, same_starts=0))["episodes"] == 1
