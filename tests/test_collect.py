import os
import pickle
import signal
import time
import tracemalloc

import h5py
import numpy as np
import pytest

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_data.output import sole_writer
from cswm_envs.errors import CswmError, InputError


def collect(tmp_path, env, **options):
    return Buffer(cswm_rl.collect(cswm_rl.CollectConfig(env, tmp_path / "buffer.h5", overwrite=True, **options)))


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("Frostbite", {"steps": 1500, "sticky": 0.25}),
        ("Pong", {"episodes": 12, "protocol": "paper"}),
        ("toy_envs:Dot-v0", {"steps": 3000, "env_kwargs": '{"control": "continuous"}'}),
    ],
)
def test_the_seed_fixes_the_data_whatever_the_workers(tmp_path, env, options):
    digests = [collect(tmp_path, env, workers=n, seed=seed, **options).digest for n, seed in ((1, 1), (3, 1), (1, 2))]
    assert digests[0] == digests[1] != digests[2]


def test_neighbouring_seeds_share_no_episode(collect_dots):
    first, second = ({episode.actions.tobytes() for episode in Buffer(collect_dots(seed=seed))} for seed in (1, 2))
    assert len(first | second) == 40


def test_no_transition_crosses_a_reset(dots):
    for episode in Buffer(dots):
        assert episode.frames[:, 0, 0, 0].tolist() == list(range(len(episode) + 1))
        assert episode.terminated.tolist() == [False] * (len(episode) - 1) + [True]


def test_each_action_leads_from_its_frame_to_the_next(dots):
    episode = Buffer(dots)[0]
    places = np.array([np.argwhere(frame[0] == 250)[0] for frame in episode.frames])
    moves = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])[episode.actions]
    np.testing.assert_array_equal(places[1:], np.clip(places[:-1] + moves, 1, 17))
    np.testing.assert_allclose(episode.rewards, places[1:, 0] / 20, rtol=1e-6)


def test_steps_is_exact_and_the_cut_episode_is_marked(collect_dots):
    buffer = Buffer(collect_dots({"lengths": [20, 21]}, steps=50))
    assert [len(episode) for episode in buffer] == [20, 20, 10]
    assert buffer[-1].truncated.tolist() == [False] * 9 + [True]
    assert not buffer[-1].terminated.any()


def test_plain_h5py_reads_a_buffer(pong):
    with h5py.File(pong) as file:
        assert file["frames"].shape == (906, 3, 155, 160)
        assert file["state/ram"].shape == (906, 128)
        assert (file["frames"].compression, file["frames"].fletcher32) == ("gzip", True)
        assert file["step_offsets"][:].tolist() == list(range(0, 901, 150))
    assert pickle.loads(pickle.dumps(Buffer(pong))).transitions == 900


def test_the_paper_protocol_gives_the_2019_frames(tmp_path, outside_data):
    buffer = collect(tmp_path, "PongDeterministic-v4", protocol="paper", episodes=40, workers=1)
    assert (len(buffer[0]), len(buffer[0].frames)) == (10, 12)
    with h5py.File(outside_data / "reference" / "pong_buffer.h5") as file:
        theirs = np.rint(file["0/obs"][0] * 255)
    # Random play moves the right paddle, and the rest of the first observation is the same in most episodes.
    ours = np.stack([np.concatenate(episode.frames[1::-1]) for episode in buffer])
    assert (ours[..., :38] == theirs[..., :38]).all(axis=(1, 2, 3)).any()


def test_an_episode_that_ends_in_the_warm_up_is_played_again(collect_dots):
    buffer = Buffer(collect_dots(protocol="paper", warmup=20))
    assert len(buffer) == 20
    assert all(episode.frames[:3, 0, 0, 0].tolist() == [20, 21, 22] for episode in buffer)
    with pytest.raises(InputError, match="Lower --warmup"):
        collect_dots(warmup=40)


def test_moving_mnist_has_true_state_and_no_actions(tmp_path, digits):
    episode = collect(tmp_path, "moving_mnist", digits=digits, episodes=3)[0]
    assert episode.actions is None
    assert episode.frames.shape == (20, 1, 64, 64)
    assert {key: value.shape for key, value in episode.state.items()} == {"positions": (20, 2, 2), "labels": (20, 2)}


def test_a_rendered_env_with_continuous_actions(tmp_path):
    buffer = collect(tmp_path, "Pendulum-v1", steps=30, workers=1)
    assert buffer[0].actions.shape == (30, 1)
    assert len(np.unique(buffer.frame_hashes)) > 20


def test_a_policy_is_a_callable(tmp_path):
    config = cswm_rl.CollectConfig("toy_envs:Dot-v0", tmp_path / "own.h5", episodes=4, workers=2)
    buffer = Buffer(cswm_rl.collect(config, policy=lambda frames, rng: len(frames) % 4))
    assert buffer[3].actions[:5].tolist() == [1, 2, 3, 0, 1]


def test_memory_does_not_grow_with_the_buffer(collect_dots):
    peaks = []
    for steps in (1500, 6000):
        tracemalloc.start()
        collect_dots(steps=steps, size=(80, 80))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.15 * 4500 * 3 * 80 * 80


def test_nothing_is_overwritten_unasked(collect_dots):
    out = collect_dots()
    before = out.read_bytes()
    for options in ({}, {"resume": True}):
        with pytest.raises(InputError, match="--overwrite"):
            collect_dots(out=out, seed=1, **options)
    collect_dots(out=out, resume=True)
    assert out.read_bytes() == before


def test_a_second_writer_is_refused(collect_dots, tmp_path):
    with sole_writer(tmp_path / "b.h5.partial", tmp_path), pytest.raises(InputError, match="Another process"):
        collect_dots(out=tmp_path / "b.h5")


@pytest.mark.parametrize(("fault", "message"), [("raise", "the simulator broke"), ("die", "worker process died")])
def test_a_failing_env_leaves_the_old_file_and_can_be_resumed(collect_dots, tmp_path, fault, message):
    out, switch = collect_dots(seed=5), tmp_path / "switch"
    before, options = out.read_bytes(), {"env_kwargs": {"fault": str(switch)}, "episodes": 80, "workers": 2}
    switch.write_text(fault)
    with pytest.raises(CswmError, match=message):
        collect_dots(out=out, overwrite=True, **options)
    assert out.read_bytes() == before
    switch.unlink()
    assert Buffer(collect_dots(out=out, resume=True, **options)).digest == Buffer(collect_dots(episodes=80)).digest


def group_is_alive(group):
    for entry in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{entry}/stat") as file:  # noqa: PTH123
                state, _, process_group = file.read().rpartition(")")[2].split()[:3]
        except OSError:
            continue
        if int(process_group) == group and state != "Z":
            return True
    return False


@pytest.mark.skipif(not os.access("/proc/self/stat", os.R_OK), reason="needs Linux's /proc")
@pytest.mark.parametrize("interruption", ["ctrl-c", "kill"])
def test_an_interrupted_collection_resumes_to_the_same_data(shell, tmp_path, collect_dots, interruption):
    command = ["cswm-collect", "--env", "toy_envs:Dot-v0", "--steps", 20_000, "--workers", 2]
    process = shell.start(*command)
    while len(list(tmp_path.glob("data/*.partial/*.piece"))) < 5:
        assert process.poll() is None
        time.sleep(0.005)
    if interruption == "kill":
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    deadline = time.monotonic() + 30
    while group_is_alive(process.pid):
        assert time.monotonic() < deadline, "a worker outlived its parent"
        time.sleep(0.05)
    assert not (tmp_path / "data/dot.h5").exists()
    assert "--resume" in shell(*command, code=1).stderr
    assert "seed was 0, now 4" in shell(*command, "--resume", "--seed", 4, code=1).stderr
    shell(*command, "--resume")
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["dot.h5"]
    assert Buffer(tmp_path / "data/dot.h5").digest == Buffer(collect_dots(steps=20_000)).digest


def test_a_buffer_may_be_open_in_plain_h5py_too(dots):
    with h5py.File(dots) as file:
        for episode in Buffer(dots):
            with h5py.File(dots):
                assert len(episode) < len(file["rewards"])
        assert Buffer(dots).transitions == len(file["rewards"])
