"""Memory, outcomes, and the calls that use them."""

import numpy as np
import pytest
import torch

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_envs.errors import InputError
from cswm_envs.spec import StackSpec
from cswm_rl.data.trajectories import Trajectories


def test_a_rollout_is_predict_repeated(dot_run):
    model, slots, actions = cswm_rl.load(dot_run), torch.randn(5, 3, 4), np.arange(15).reshape(5, 3) % 4
    for predicted, taken in zip(model.rollout(slots[:, None], actions).unbind(1), actions.T, strict=True):
        torch.testing.assert_close(predicted, slots := model.predict(slots, taken))
    with pytest.raises(InputError, match=r"\[B, M, 3, 4\]"):
        model.rollout(slots, actions)


def test_memory_recovers_a_velocity_that_single_frames_hide(digits, train_small, tmp_path):
    options = {"episodes": 300, "digits": digits, "env_kwargs": '{"num_digits": 1}', "size": (32, 32), "workers": 1}
    data = cswm_rl.collect(cswm_rl.CollectConfig("MovingMNIST", tmp_path / "m.h5", **options))
    runs = (train_small(data, steps=250, stack=1, window=3, batch_size=32, hidden_dim=64, memory=m) for m in (1, 2))
    without, remembering = (cswm_rl.evaluate(cswm_rl.EvalConfig(run))["ranking"]["1"]["within_episode"] for run in runs)
    assert remembering["hits_at_1"] > without["hits_at_1"] + 0.25


def test_outcomes_cover_the_moves_that_ignored_actions_hide(dots, train_small):
    options = {"steps": 400, "stack": 1, "window": 1, "batch_size": 64, "hidden_dim": 64, "ignore_actions": True}
    model = cswm_rl.load(train_small(dots, outcomes=6, **options))
    data = Trajectories([Buffer(dots)], StackSpec(1))
    rows = data.window_starts(np.arange(20), 1)
    slots, following = (model.encode(data.observations(rows + offset)) for offset in (0, 1))
    generator = torch.Generator().manual_seed(0)
    errors = torch.stack([(model.sample(slots, None, generator) - following).norm(dim=(1, 2)) for _ in range(20)])
    assert errors.amin(dim=0).mean() < 0.8 * (model.predict(slots) - following).norm(dim=(1, 2)).mean()
    assert torch.equal(model.predict(slots), model.predict(slots))
