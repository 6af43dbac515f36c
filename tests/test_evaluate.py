import shutil

import h5py
import pytest
import torch

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_envs.errors import InputError
from cswm_rl.runs.record import WEIGHTS, read_record
from cswm_rl.runs.tensor_files import read_tensors, write_tensors


def evaluate(run, **options):
    return cswm_rl.evaluate(cswm_rl.EvalConfig(run, **({"same_starts": 0} | options)))


def test_a_trained_model_beats_its_baselines(dot_run):
    scores = evaluate(dot_run)["ranking"]["10"]
    assert scores["hits_at_1"] > 0.5
    for baseline in ("chance", "no_transition", "shuffled_actions"):
        assert scores[baseline]["hits_at_1"] < scores["hits_at_1"] - 0.3


def test_a_collapsed_model_scores_below_chance(dot_run, tmp_path):
    run = shutil.copytree(dot_run, tmp_path / "run")
    weights = read_tensors(run / WEIGHTS)
    write_tensors(run / WEIGHTS, {name: tensor * 0 for name, tensor in weights.items()})
    scores = evaluate(run)
    for horizon, ranked in scores["ranking"].items():
        assert ranked["hits_at_1"] == 0
        assert ranked["mrr"] <= ranked["chance"]["mrr"]
        assert scores["reference_ranking"][horizon]["hits_at_1"] == 1
    write_tensors(run / WEIGHTS, weights | {"encoder.cell_bias": weights["encoder.cell_bias"] * torch.nan})
    with pytest.raises(InputError, match="not finite"):
        evaluate(run)


def test_every_episode_is_used_however_short(dot_run, collect_dots):
    path = collect_dots({"lengths": [2, 16]}, episodes=137, seed=9)
    steps = [max(1, len(episode) - 2) for episode in Buffer(path)]
    scores = evaluate(dot_run, data=path, horizons=(1, 5, 10, 50))
    assert list(scores["ranking"]) == ["1", "5", "10"]
    assert scores["reference_ranking"]["1"]["pool"] == scores["episodes"] == 137
    assert scores["reference_ranking"]["5"]["pool"] == sum(count >= 5 for count in steps)
    assert scores["ranking"]["1"]["windows"] == sum(max(1, count - 13) for count in steps)


def test_training_episodes_are_never_scored(dot_run, dots, collect_dots, tmp_path):
    held_out = read_record(dot_run).data[0].held_out
    moved = evaluate(dot_run, data=shutil.copy(dots, tmp_path / "moved.h5"))
    assert moved["ranking"] == evaluate(dot_run)["ranking"]
    assert moved["episodes"] == len(held_out)
    same_seed = collect_dots(steps=1000)
    assert evaluate(dot_run, data=same_seed)["episodes"] == sum(n < len(Buffer(same_seed)) for n in held_out)
    with pytest.raises(InputError, match="new seed"):
        evaluate(dot_run, data=collect_dots(steps=5))


def test_seen_starts_are_counted(collect_dots, train_small):
    run = train_small(collect_dots(episodes=5), holdout=0)
    assert evaluate(run, data=collect_dots(seed=1, episodes=50))["starts_seen_in_training"] < 0.1
    same_frames = collect_dots(episodes=5)
    with h5py.File(same_frames, "r+") as file:
        file["actions"][:] = (file["actions"][:] + 1) % 4
    assert evaluate(run, data=same_frames)["starts_seen_in_training"] == 1


def test_a_replaced_or_missing_buffer_is_noticed(collect_dots, train_small):
    path = collect_dots()
    run = train_small(path)
    collect_dots(out=path, seed=1, overwrite=True)
    with pytest.raises(InputError, match="not those that"):
        evaluate(run)
    path.unlink()
    with pytest.raises(InputError, match="--data"):
        evaluate(run)


def test_another_kind_of_buffer_is_refused_with_both_specs(pong_run, dots):
    with pytest.raises(InputError, match=r"(?s)20x20 RGB.*50x50 RGB"):
        evaluate(pong_run, data=dots)


def test_pong_has_probes(pong_run, tmp_path):
    config = cswm_rl.CollectConfig("Pong", tmp_path / "new.h5", episodes=5, max_episode_steps=150, seed=1, workers=1)
    scores = evaluate(pong_run, data=cswm_rl.collect(config))
    assert set(scores["probes"]) == set(scores["untrained_probes"]) == {"player_y", "enemy_y", "ball_x", "ball_y"}
    assert scores["probes"]["player_y"] > 0.3 and scores["probes"] != scores["untrained_probes"]


def test_a_few_held_out_games_are_replaced_by_new_ones_for_probing(train_small, tmp_path):
    config = cswm_rl.CollectConfig("SpaceInvaders", tmp_path / "s.h5", episodes=5, max_episode_steps=100, workers=1)
    run = train_small(cswm_rl.collect(config))
    assert evaluate(run, probe_steps=0)["probes"] == {}
    scores = evaluate(run)
    assert (scores["episodes"], scores["probe_episodes"], "player_x" in scores["probes"]) == (1, 5, True)


def test_from_one_start_only_a_model_that_uses_actions_beats_chance(train_small, tmp_path):
    world = '{"num_objects": 2, "num_steps": 30}'
    data = cswm_rl.collect(
        cswm_rl.CollectConfig("Shapes", tmp_path / "s.h5", episodes=100, env_kwargs=world, workers=1)
    )
    options = {"steps": 250, "batch_size": 16, "hidden_dim": 64}
    seeing, blind = (
        evaluate(train_small(data, ignore_actions=ignore, **options), same_starts=20) for ignore in (False, True)
    )
    chance = blind["same_start"]["10"]["chance"]["hits_at_1"]
    assert blind["same_start"]["10"]["hits_at_1"] < chance + 0.05 < 0.2
    assert seeing["same_start"]["10"]["hits_at_1"] > 0.6
    assert min(seeing["probes"].values()) > 0.9
