"""The units of actions and rewards change nothing."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv

import cswm_rl
from cswm_envs.errors import InputError
from cswm_rl.agents.units import UnitRewards
from cswm_rl.models.units import RewardScale
from cswm_rl.sb3 import make_env
from toy_envs import Scripted

PICTURE = spaces.Box(0, 255, (16, 16), np.uint8)


def noise(time):
    return np.random.randint(256, size=(16, 16), dtype=np.uint8)


@pytest.mark.parametrize("units", [(550, 350), (-1e-3, 1e-5), (0, 1e12)])
def test_a_model_predicts_the_same_in_any_units(collect_dots, train_small, units):
    plain, other = (
        train_small(collect_dots({"control": "continuous", "units": each}), steps=20) for each in ((0, 1), units)
    )
    slots, actions = torch.randn(4, 3, 4), np.array([[1, 0], [-1, 0.5], [0, 0], [0.3, -1]])
    expected = cswm_rl.load(plain).predict(slots, actions)
    assert (expected - cswm_rl.load(plain).predict(slots, -actions)).abs().max() > 0.1
    torch.testing.assert_close(
        cswm_rl.load(other).predict(slots, units[0] + units[1] * actions), expected, atol=0.03, rtol=0
    )
    with pytest.raises(InputError, match="finite"):
        cswm_rl.load(plain).predict(slots, actions + np.inf)


def test_training_on_keeps_the_scale_unless_the_units_changed(continuous_run, collect_dots, train_small):
    def scale(**kwargs):
        data = collect_dots({"control": "continuous", **kwargs}, seed=1)
        return cswm_rl.load(train_small(data, init=continuous_run, hidden_dim=64, steps=1)).spec.action_scale

    assert scale() == cswm_rl.load(continuous_run).spec.action_scale
    assert scale(units=(550, 350)).centres == pytest.approx((550, 550), abs=40)


@pytest.mark.parametrize(("name", "kind", "steps"), [("ppo", PPO, 12_000), ("sac", SAC, 8000)])
def test_an_agent_learns_in_any_units_and_acts_in_them(collect_dots, train_small, tmp_path, name, kind, steps):
    data = collect_dots({"control": "continuous", "units": (256, 256), "pay": (0, 1e-4)})
    run = train_small(data, steps=40)
    result = cswm_rl.train_agent(cswm_rl.AgentConfig(run, tmp_path, name, steps=steps, workers=1))
    assert result["return_mean"] > 1.2 * result["random_return_mean"]
    actions = kind.load(result["agent"], envs := make_env(run, 16, seed=0)).predict(envs.reset(), deterministic=True)[0]
    assert actions[:, 0].mean() > 320 and actions.max() <= 512


@pytest.mark.parametrize("length", [1, 7])
def test_centring_rewards_changes_every_return_by_the_same_amount(length):
    envs = UnitRewards(
        DummyVecEnv([lambda: Scripted(noise, PICTURE, reward=-3.0, length=length)]), RewardScale(-2, 4), 0.9
    )
    envs.reset()
    discounts = 0.9 ** np.arange(length)
    scaled = discounts @ [envs.step([0])[1][0] for _ in range(length)]
    assert 4 * scaled == pytest.approx(-3 * discounts.sum() + 2 / (1 - 0.9))


def test_the_reward_scale_follows_the_data():
    assert RewardScale.of(np.array([990, 1000, 1010]), terminates=False) == RewardScale(1000, 10)
    assert RewardScale.of(np.array([0, -50, 20]), terminates=True) == RewardScale(0, 50)
    assert RewardScale.of(np.zeros(3), terminates=False).spread is None


@pytest.mark.parametrize("reward", [np.nan, np.inf, 1e39, np.ones(2), None])
def test_a_reward_that_is_no_finite_number_is_refused(collected, reward):
    with pytest.raises(InputError, match="reward"):
        collected(lambda: Scripted(noise, PICTURE, reward=reward))


def test_an_agent_needs_bounds(collected, train_small, tmp_path):
    buffer = collected(lambda: Scripted(noise, PICTURE, spaces.Box(-np.inf, np.inf, (2,))))
    with pytest.raises(InputError, match="no bounds"):
        cswm_rl.train_agent(cswm_rl.AgentConfig(train_small(buffer.path, steps=1), tmp_path / "agent"))
