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
from cswm_rl.runs import record
from cswm_rl.sb3 import load_agent, make_env

NEWEST = max(episode.FORMAT_VERSION, record.FORMAT_VERSION)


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
    model, data = cswm_rl.load(run), Trajectories([buffer], cswm_rl.Run(run).record.recipe.stacking)
    slots = model.encode(data.observations(np.array([5])))
    assert slots.flatten().tolist() == pytest.approx(expected[preset]["slots"], abs=1e-3)
    assert model.predict(slots, [3]).flatten().tolist() == pytest.approx(expected[preset]["predicted"], abs=1e-3)
    assert model.encode(make_env(run).reset()).shape == slots.shape
    # A rewritten copy has another digest, so only the stored hashes can tell its training episodes.
    renamed = shutil.copy(buffer.path, tmp_path / "other.h5")
    with h5py.File(renamed, "r+") as file:
        held_out = cswm_rl.Run(run).record.data[0].held_out[0]
        file["frames"][file["frame_offsets"][held_out]] = 0
    for data_path in (None, renamed):
        assert cswm_rl.evaluate(cswm_rl.EvalConfig(run, data_path, same_starts=0))["episodes"] == 1


@pytest.mark.parametrize("readout", ["flat", "set", "lane"])
def test_stored_agents_still_give_the_same_numbers_and_can_be_scored_and_trained_on(tmp_path, readout):
    folder = shutil.copytree(Path(__file__).with_name("files") / "format_1", tmp_path / "stored")
    run, agent = folder / "default", folder / "agents" / readout
    policy, expected = load_agent(agent).policy, json.loads((folder / "agents/expected.json").read_text())[readout]
    observations = policy.obs_to_tensor(make_env(run, 4, seed=0).reset())[0]
    assert policy.predict_values(observations).flatten().tolist() == pytest.approx(expected, abs=1e-3)
    assert len(cswm_rl.evaluate(cswm_rl.EvalConfig(agent, episodes=2, workers=1, env_of=run))["returns"]) == 2
    options = {"steps": 1, "episodes": 1, "workers": 1, "learning_rate": 1e-12, "n_envs": 4}
    later = load_agent(cswm_rl.train_agent(cswm_rl.AgentConfig(run, tmp_path / "on", init=agent, **options))["agent"])
    assert later.policy.predict_values(observations).flatten().tolist() == pytest.approx(expected, abs=1e-3)


def test_a_stored_model_of_objects_still_gives_the_same_numbers():
    folder = Path(__file__).with_name("files") / "format_2"
    run, expected = cswm_rl.Run(folder / "objects"), json.loads((folder / "expected.json").read_text())["objects"]
    slots = run.model.encode(run.data.observations(np.array([5])))
    assert slots.flatten().tolist() == pytest.approx(expected["slots"], abs=1e-3)
    assert run.model.predict(slots, [3]).flatten().tolist() == pytest.approx(expected["predicted"], abs=1e-3)
