"""Users' envs, with the habits that real ones have."""

import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import DQN, PPO
from stable_baselines3.ppo import CnnPolicy

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_envs.errors import InputError
from cswm_rl.sb3 import make_env, policy_kwargs
from toy_envs import Scripted

PLANES = np.random.default_rng(0).integers(256, size=(13, 4, 16, 16), dtype=np.uint8)
PICTURE = spaces.Box(0, 255, (16, 16), np.uint8)


def grey(time):
    return PLANES[time, 0]


@pytest.mark.parametrize(
    ("planes", "kept"), [("all", np.s_[:]), ("last", np.s_[3:]), ("first", np.s_[:1]), ("rgb", np.s_[:3])]
)
def test_a_fourth_plane_needs_a_word_and_agents_then_see_the_same(collected, train_small, planes, kept):
    def build():
        return Scripted(PLANES.__getitem__, spaces.Box(0, 255, (4, 16, 16), np.uint8))

    with pytest.raises(InputError, match="--planes"):
        collected(build)
    buffer = collected(build, planes=planes)
    np.testing.assert_array_equal(buffer[0].frames, PLANES[:, kept])
    np.testing.assert_array_equal(make_env(train_small(buffer.path, stack=1, steps=1)).reset()[0], PLANES[0, kept])


def test_codes_and_fractions_do_not_become_black(collected):
    codes, floats = PLANES[:, 0] % 6, spaces.Box(0, 255, (16, 16))
    declared = collected(lambda: Scripted(codes.__getitem__, spaces.Box(0, 5, (16, 16), np.uint8)))
    np.testing.assert_array_equal(declared[0].frames[:, 0], 51 * codes)
    for values, space, white in ((codes, PICTURE, 5), (codes / np.float32(5), floats, 1)):
        with pytest.raises(InputError, match="--pixel-range"):
            collected(lambda: Scripted(values.__getitem__, space))  # noqa: B023
        buffer = collected(lambda: Scripted(values.__getitem__, space), pixel_range=(0, white))  # noqa: B023
        np.testing.assert_array_equal(buffer[0].frames[:, 0], 51 * codes)


def test_codes_give_way_to_rendering(collected):
    class Symbolic(Scripted):
        metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

        def render(self):
            return grey(self.time)

    buffer = collected(lambda render_mode=None: Symbolic(lambda time: grey(time) % 11, PICTURE))
    np.testing.assert_array_equal(buffer[0].frames[:, 0], PLANES[:, 0])


@pytest.mark.parametrize(
    ("method", "old", "cause"),
    [
        ("reset", lambda self, **_: grey(0), "reset of Own-v0"),
        ("reset", lambda self: grey(0), "old Gym's reset"),
        ("step", lambda self, action: (grey(0), 0, False, {}), "step of Own-v0 returned 4"),
    ],
)
def test_old_gyms_interface_is_named(collected, method, old, cause):
    with pytest.raises(InputError, match=cause):
        collected(lambda: type("Old", (Scripted,), {method: old})(grey, PICTURE), limit=9)


def test_a_reward_in_an_array_is_a_reward(collected):
    assert collected(lambda: Scripted(grey, PICTURE, reward=np.ones(1))).column("rewards").sum() == 36


def test_the_seed_fixes_an_env_that_draws_from_the_global_generators_and_leaves_the_callers(tmp_path):
    def frames(seed, workers):
        config = cswm_rl.CollectConfig(
            "toy_envs:Careless-v0", tmp_path / "a.h5", episodes=5, seed=seed, workers=workers, overwrite=True
        )
        return Buffer(cswm_rl.collect(config)).column("frames").tobytes()

    np.random.seed(3)
    state, first = random.getstate(), frames(1, 1)
    assert np.random.rand() == np.random.RandomState(3).rand() and random.getstate() == state
    assert first == frames(1, 2) != frames(2, 1)


def test_float64_actions_at_float64_bounds_are_taken(collected, tmp_path):
    collected(lambda: Scripted(grey, PICTURE, spaces.Box(-0.1, 0.1, (2,), np.float64)))
    config = cswm_rl.CollectConfig("Own-v0", tmp_path / "a.h5", episodes=1, workers=1)
    buffer = Buffer(cswm_rl.collect(config, lambda frames, rng: np.array([0.1, -0.1])))
    np.testing.assert_allclose(buffer.column("actions"), [[0.1, -0.1]] * 12)


@pytest.mark.parametrize("kwargs", ['{"far": Infinity}', '{"far": [1e999]}', '{"far": NaN}', '{"a": 1, "a": 2}'])
def test_arguments_that_json_would_change_are_refused(tmp_path, kwargs):
    with pytest.raises(InputError, match="--env-kwargs"):
        cswm_rl.collect(cswm_rl.CollectConfig("toy_envs:Dot-v0", tmp_path / "a.h5", env_kwargs=kwargs))


@pytest.mark.parametrize("limit", [None, 50])
def test_an_agents_env_plays_whole_episodes_and_renders(collected, train_small, limit):
    run = train_small(collected(lambda: Scripted(grey, PICTURE), limit, max_episode_steps=5).path, steps=1)
    envs = make_env(run)
    envs.reset()
    np.testing.assert_array_equal(envs.render(), np.dstack([grey(0)] * 3))
    assert [envs.step([0])[2][0] for _ in range(12)] == [False] * 11 + [True]
    alone = gym.make("cswm/Run-v0", run=run, render_mode="rgb_array")
    alone.reset()
    assert alone.render().shape == (16, 16, 3)


class Counting(CnnPolicy):
    """Has a memory, as RecurrentPPO's policies do."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        count = 0 if state is None or episode_start[0] else state + 1
        return np.array(count % 4), count


def test_a_saved_agent_collects_as_sb3_would_play_it(dot_run, collect_dots, tmp_path):
    PPO(Counting, make_env(dot_run), policy_kwargs=policy_kwargs(dot_run)).save(tmp_path / "counting.zip")
    buffer = Buffer(collect_dots(policy=str(tmp_path / "counting.zip"), explore=0.2))
    assert 0.8 < np.mean(np.concatenate([each.actions == np.arange(len(each)) % 4 for each in buffer])) < 0.9
    agent = DQN("CnnPolicy", make_env(dot_run), policy_kwargs=policy_kwargs(dot_run), buffer_size=9)
    agent.exploration_rate = 1.0
    agent.save(tmp_path / "exploring.zip")
    actions = Buffer(collect_dots(policy=str(tmp_path / "exploring.zip"), explore=0)).column("actions")
    assert np.bincount(actions, minlength=4).min() > 0.18 * len(actions)
