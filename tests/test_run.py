"""The one object that stands for a run, and the config files of every verb."""

import pickle
import sys

import numpy as np
import pytest
import torch

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_rl.cli import VERBS, main
from cswm_rl.sb3 import make_env


def test_a_run_has_its_model_data_and_env(dot_run, dots):
    run = cswm_rl.Run(dot_run)
    assert [buffer.digest for buffer in run.buffers] == [Buffer(dots).digest]
    assert sorted([*run.training, *run.held_out]) == list(range(120))
    episodes = run.held_out_episodes()
    assert len(episodes) == cswm_rl.evaluate(cswm_rl.EvalConfig(run))["episodes"]
    np.testing.assert_array_equal(episodes[-1].frames, Buffer(dots)[run.held_out[-1]].frames)
    observation, _ = run.make_env().reset(seed=3)
    (envs := make_env(run)).seed(3)
    np.testing.assert_array_equal(observation[None], envs.reset())
    assert torch.equal(run.model.encode(observation[None]), cswm_rl.load(dot_run).encode(observation[None]))
    assert len(pickle.dumps(run)) < 10_000


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_reads_a_config_file(verb, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([verb, "--config", "missing.toml"]) == 1
    assert "Cannot read missing.toml" in capsys.readouterr().err


def test_flags_override_a_config_file_which_may_hold_what_is_required(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dots.toml").write_text(
        'env = "toy_envs:Dot-v0"\nsteps = 999\nworkers = 1\nout = "a.h5"\n[env-kwargs]\ncontrol = "continuous"'
    )
    assert main(["collect", "--config", "dots.toml", "--episodes", "2"]) == 0
    assert (len(Buffer("a.h5")), Buffer("a.h5").info.actions.kind) == (2, "continuous")


@pytest.mark.parametrize(
    ("words", "module", "extra"),
    [("similarity --data {data}", "skimage", "similarity"), ("transfer {run}", "sklearn", "transfer")],
)
def test_a_missing_extra_is_named(shell, dots, dot_run, tmp_path, words, module, extra):
    script = f"import sys; sys.modules['{module}'] = None; from cswm_rl.cli import main; sys.exit(main(sys.argv[1:]))"
    said = shell(sys.executable, "-c", script, *words.format(data=dots, run=dot_run).split(), code=1).stderr
    assert f"its {extra} or all extra" in said and not list(tmp_path.iterdir())
