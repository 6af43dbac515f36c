"""An agent's hyperparameters and callbacks, training it on, and scoring it later."""

import json
import shutil

import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback

import cswm_rl
from cswm_envs.errors import InputError
from cswm_rl.cli import main
from cswm_rl.sb3 import load_agent, make_env


class Watcher(BaseCallback):
    def _on_step(self):
        return True


def train(run, out, callback=None, **options):
    config = cswm_rl.AgentConfig(run, out, **({"episodes": 2, "workers": 1, "steps": 1} | options))
    return cswm_rl.train_agent(config, callback)


@pytest.fixture(scope="module")
def skilled(dot_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("skilled")
    return folder, train(dot_run, folder, steps=10_000, episodes=20, gamma=0.9, net_arch=(32,))


def test_flags_and_a_config_file_reach_the_algorithm_and_are_recorded(dot_run, tmp_path, capsys):
    (file := tmp_path / "ppo.toml").write_text(
        'gamma = 0.5\nn_steps = 16\nclip_range = 0.3\nbatch_size = 16\n[policy_kwargs]\nactivation_fn = "Tanh"'
    )
    flags = "--steps 1 --episodes 1 --workers 1 --gamma 0.7 --n-envs 3 --learning-rate 0.01 --net-arch 8 9 --json"
    words = [*flags.split(), "--algo-options", "n_epochs=2", "--config", str(file), "--out", str(tmp_path / "out")]
    assert main(["agent", str(dot_run), *words]) == 0
    result, agent = json.loads(capsys.readouterr().out), load_agent(tmp_path / "out")
    assert (agent.gamma, agent.n_epochs, agent.clip_range(1), agent.policy.net_arch) == (0.7, 2, 0.3, [8, 9])
    assert agent.policy.activation_fn is torch.nn.Tanh and result["steps"] == 3 * 16
    assert {"learning_rate": 0.01, "gamma": 0.7, "n_envs": 3, "clip_range": 0.3}.items() <= result["settings"].items()


def test_a_callback_meets_the_learner_with_its_settings(dot_run, tmp_path):
    result = train(
        dot_run, tmp_path, watcher := Watcher(), algo="dqn", steps=40, n_envs=2, gamma=0.6, learning_rate=0.02
    )
    assert watcher.n_calls == 20 and result["steps"] == 40
    assert watcher.model.gamma == watcher.model.replay_buffer.gamma == 0.6
    assert watcher.model.lr_schedule(1) == pytest.approx(0.02, rel=0.06)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"algo_options": {"ent_coeff": 0}}, "Did you mean ent_coef"),
        ({"algo_options": {"gamma": 0.5}}, "Give it as the option gamma"),
        ({"algo_options": {"batch_size": 1}}, "PPO refuses"),
        ({"algo_options": {"n_steps": 0}}, "n_steps"),
        ({"algo_options": {"policy_kwargs": {"activation_fn": "eval"}}}, "activation_fn"),
        ({"gamma": 1.5}, "gamma"),
    ],
)
def test_a_wrong_setting_is_named(dot_run, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        train(dot_run, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_init_keeps_skill_settings_and_the_count_of_steps(skilled, dot_run, tmp_path):
    folder, first = skilled
    second = train(dot_run, tmp_path / "on", init=folder, episodes=20)
    assert second["return_mean"] > 1.2 * second["random_return_mean"] and second["settings"] == first["settings"]
    assert second["steps_before"] == first["steps_before"] + first["steps"]
    for options, cause in (({"algo": "dqn"}, "has the algo ppo"), ({"net_arch": (8,)}, "does not fit")):
        with pytest.raises(InputError, match=cause):
            train(dot_run, tmp_path / "other", init=folder, **options)
    with pytest.raises(InputError, match="would be replaced"):
        train(dot_run, folder, init=folder, overwrite=True)


@pytest.mark.parametrize(("algo", "features"), [("sac", "frozen"), ("ppo", "finetune"), ("a2c", "untrained")])
def test_init_begins_with_the_same_actions_in_any_units(collect_dots, train_small, tmp_path, algo, features):
    run = train_small(collect_dots({"control": "continuous", "units": (500, 100)}))
    train(run, tmp_path / "first", algo=algo, features=features, n_envs=4)
    train(run, tmp_path / "second", init=tmp_path / "first", learning_rate=1e-12, seed=1)
    observations = make_env(run, 8, seed=0).reset()
    first, second = (
        load_agent(tmp_path / name).predict(observations, deterministic=True)[0] for name in ("first", "second")
    )
    assert second == pytest.approx(first, abs=0.01) and first.std() > 0.1


def test_a_lone_agent_file_is_scored_as_it_was_after_training(skilled, dot_run, tmp_path, capsys):
    folder, trained = skilled
    assert main(["eval", shutil.copy(folder / "agent.zip", tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["returns"] == trained["returns"]
    other = cswm_rl.evaluate(cswm_rl.EvalConfig(folder, episodes=3, seed=50, workers=1))["returns"]
    assert len(other) == 3 and not set(other) <= set(trained["returns"])
    for config in (cswm_rl.EvalConfig(folder, pool=5), cswm_rl.EvalConfig(dot_run, episodes=5)):
        with pytest.raises(InputError, match="does not apply"):
            cswm_rl.evaluate(config)


def test_a_damaged_agent_is_refused(skilled, tmp_path):
    (tmp_path / "agent.zip").write_bytes((skilled[0] / "agent.zip").read_bytes()[:-500])
    with pytest.raises(InputError, match="damaged"):
        load_agent(tmp_path)
