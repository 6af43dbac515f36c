import signal
import subprocess
import sys
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_envs.errors import InputError
from toy_envs import Dot


@pytest.mark.parametrize(
    ("look", "control"), [("hwc", "from_one"), ("unit", "multi"), ("dict", "continuous"), ("vector", "discrete")]
)
def test_a_recording_holds_what_happened_and_changes_nothing(tmp_path, look, control):
    plain = Dot(look, control, render_mode="rgb_array")
    plain.action_space.seed(0)
    images, rewards = [], []
    with cswm_rl.RecordBuffer(Dot(look, control, render_mode="rgb_array"), tmp_path / "mine.h5") as env:
        for seed, most_steps in enumerate((99, 4, 0, 99, 3)):
            np.testing.assert_equal(env.reset(seed=seed), plain.reset(seed=seed))
            images += [plain.render().copy()] if most_steps else []
            for _ in range(most_steps):
                action = plain.action_space.sample()
                np.testing.assert_equal(result := env.step(action), plain.step(action))
                images.append(plain.render().copy())
                rewards.append(result[1])
                if result[2]:
                    break
    buffer = Buffer(tmp_path / "mine.h5")
    np.testing.assert_array_equal(buffer.column("frames").transpose(0, 2, 3, 1), images)
    np.testing.assert_allclose(buffer.column("rewards"), rewards)
    assert [episode.truncated[-1] for episode in buffer] == [False, True, False, True]
    assert [path.name for path in tmp_path.iterdir()] == ["mine.h5"]


def test_a_rendered_env_needs_its_render_mode(tmp_path):
    with pytest.raises(InputError, match="render_mode"):
        cswm_rl.RecordBuffer(gym.make("CartPole-v1"), tmp_path / "mine.h5")


SCRIPT = """
import os, sys, cswm_rl, toy_envs
env = cswm_rl.RecordBuffer(toy_envs.Dot(lengths=(5, 6)), "mine.h5", resume=sys.argv[1] == "resume")
for _ in range(3):
    env.reset()
    while not env.step(0)[2]:
        pass
if sys.argv[1] == "die":
    os.kill(os.getpid(), 9)
"""


def test_finished_episodes_outlive_a_kill_and_a_forgotten_close(shell, tmp_path):
    shell(sys.executable, "-c", SCRIPT, "die", code=-signal.SIGKILL)
    unasked = subprocess.run([sys.executable, "-c", SCRIPT, "anew"], capture_output=True, **shell.options)
    assert "interrupted collection" in unasked.stderr
    shell(sys.executable, "-c", SCRIPT, "resume")
    assert len(Buffer(tmp_path / "mine.h5")) == 6


def test_deleting_a_damaged_piece_loses_no_later_episode(shell, tmp_path):
    shell(sys.executable, "-c", SCRIPT, "die", code=-signal.SIGKILL)
    (tmp_path / "mine.h5.partial" / "0.piece").unlink()
    shell(sys.executable, "-c", SCRIPT, "resume")
    assert len(Buffer(tmp_path / "mine.h5")) == 5


def record(path, episodes, ending=None, **options):
    env = cswm_rl.RecordBuffer(Dot(lengths=(5, 6)), path, **options)
    with env if ending != "finally" else closing(env):
        for _ in range(episodes):
            env.reset()
            while not env.step(0)[2]:
                pass
        if ending:
            raise KeyboardInterrupt


@pytest.mark.parametrize("ending", ["with", "finally"])
def test_an_exception_replaces_no_buffer_and_loses_no_episode(tmp_path, ending):
    record(path := tmp_path / "mine.h5", 5)
    with pytest.raises(KeyboardInterrupt):
        record(path, 1, ending, overwrite=True)
    assert len(Buffer(path)) == 5
    record(path, 2, resume=True)
    assert len(Buffer(path)) == 3 and list(tmp_path.iterdir()) == [path]


def test_an_uncaught_exception_replaces_no_buffer(shell, tmp_path):
    record(tmp_path / "mine.h5", 5)
    script = SCRIPT.replace('resume=sys.argv[1] == "resume"', "overwrite=True") + "1 / 0"
    assert subprocess.run([sys.executable, "-c", script, "-"], capture_output=True, **shell.options).returncode == 1
    assert len(Buffer(tmp_path / "mine.h5")) == 5


def test_multibinary_actions_may_be_floats_and_no_action_nan(tmp_path):
    env = Dot(control="multi")
    env.action_space = gym.spaces.MultiBinary(2)
    bits = gym.wrappers.TransformAction(env, lambda action: action.astype(np.int8), None)
    with cswm_rl.RecordBuffer(bits, tmp_path / "mine.h5") as recorded:
        recorded.reset()
        recorded.step(np.array([1, 0], np.float32))
        with pytest.raises(InputError, match="finite"):
            recorded.step(np.array([np.nan, 0]))
    assert Buffer(tmp_path / "mine.h5").column("actions").tolist() == [2]
