"""Held out means never trained on, by any ancestor, and every real step is counted once."""

import shutil
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_data.episode import Episode
from cswm_data.writer import write_buffer
from cswm_envs.errors import InputError
from cswm_envs.spec import StackSpec
from cswm_rl.data.trajectories import Trajectories
from cswm_rl.runs.record import read_record
from cswm_rl.runs.seen import Seen, total_steps

FRAMES = np.random.default_rng(0).integers(256, size=(100, 16, 16), dtype=np.uint8)


def data_of(path, episodes, actions=True):
    """Each episode is a list of frame numbers."""
    dicts = [{"frames": FRAMES[rows], "actions": np.array(rows[:-1]) % 3 if actions else None} for rows in episodes]
    buffer = Buffer(cswm_rl.write_episodes(path, dicts, gym.spaces.Discrete(3) if actions else None))
    return Trajectories([buffer], StackSpec(2))


def span(start, stop):
    return list(range(start, stop))


@pytest.mark.parametrize("actions", [True, False])
def test_parts_of_a_trained_episode_are_known_and_chance_meetings_are_not(tmp_path, actions):
    trained = data_of(tmp_path / "a.h5", [span(10, 40), span(70, 73)], actions)
    seen = Seen.of(trained, np.arange(2))
    known = [
        span(10, 40),
        span(10, 13),
        span(10, 60),
        span(20, 30),
        span(0, 20),
        span(30, 60),
        span(0, 60),
        span(70, 90),
    ]
    new = [span(40, 60), span(39, 60), span(10, 25) + span(50, 60), span(0, 5) + span(15, 30) + span(50, 60), [10, 50]]
    assert seen.has_episodes(data_of(tmp_path / "b.h5", known + new)).tolist() == [True] * 8 + [False] * 5


def test_a_title_screen_that_all_episodes_share_is_no_overlap(tmp_path):
    title = span(90, 100)
    trained = data_of(tmp_path / "a.h5", [title + span(0, 20), title[:8]], actions=False)
    assert not Seen.of(trained, np.arange(2)).has_episodes(data_of(tmp_path / "b.h5", [title + span(30, 50)], False))


def openings(run):
    run = cswm_rl.Run(run)
    data, parts = run.data, (run.training, run.held_out)
    return [[data.actions[row : row + 10].tobytes() for row in data.top_row[part]] for part in parts]


@pytest.mark.parametrize("first", [{"episodes": 13}, {"episodes": 30, "max_episode_steps": 11}])
def test_buffers_that_share_a_seed_hold_out_only_what_neither_trains_on(collect_dots, train_small, first):
    run = train_small((collect_dots(**first), collect_dots(episodes=40)), steps=1)
    trained, held = openings(run)
    assert len(held) == len(set(held)) >= 4 and not set(held) & set(trained)
    assert cswm_rl.evaluate(cswm_rl.EvalConfig(run))["episodes"] == len(held)


def test_what_any_ancestor_saw_is_never_held_out(collect_dots, train_small):
    first = train_small(collect_dots(episodes=30), steps=1, holdout=0)
    second = train_small(collect_dots(seed=1), steps=1, init=first)
    trained = openings(first)[0]
    shutil.rmtree(first)
    held = openings(train_small(collect_dots(episodes=40), steps=1, init=second))[1]
    assert len(held) >= 3 and not set(held) & set(trained)
    hopeless = train_small(collect_dots(episodes=25), steps=1, init=second)
    with pytest.raises(InputError, match="trained on every episode"):
        cswm_rl.evaluate(cswm_rl.EvalConfig(hopeless))


def test_a_run_of_the_first_format_knows_longer_versions_of_its_episodes(tmp_path):
    stored = Path(__file__).with_name("files") / "format_1"
    buffer = Buffer(stored / "buffer.h5")
    longer = (
        Episode.from_columns({name: np.concatenate([rows, rows[-3:]]) for name, rows in episode.columns().items()})
        for episode in buffer
    )
    write_buffer(tmp_path / "longer.h5", replace(buffer.info), longer)
    assert (
        cswm_rl.evaluate(cswm_rl.EvalConfig(stored / "default", tmp_path / "longer.h5", same_starts=0))["episodes"] == 1
    )


def test_real_steps_count_ancestors_warm_ups_and_the_agents_that_played_once_each(collect_dots, train_small, tmp_path):
    data = collect_dots(steps=300)
    first = train_small(data, steps=1)
    warmed = collect_dots(episodes=10, warmup=4, max_episode_steps=9, env_kwargs={"lengths": [20, 21]})
    second = train_small((shutil.copy(data, tmp_path), warmed), steps=1, init=first)
    shutil.rmtree(first)
    agent = cswm_rl.train_agent(cswm_rl.AgentConfig(second, tmp_path / "agent", steps=1, episodes=1, workers=1))
    assert (agent["steps_before"], agent["steps"]) == (300 + 10 * 9, 2048)
    played = collect_dots(steps=200, policy=agent["agent"])
    assert total_steps(cswm_rl.Run(train_small((data, played), steps=1)).real_steps) == 390 + 2048 + 200


@pytest.fixture
def photos(tmp_path):
    for number, noise in enumerate(FRAMES[:80]):
        image = noise // 4 + 190 * (np.indices((16, 16))[number % 2] // 4 % 2).astype(np.uint8)
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    return tmp_path / "photos"


def test_transfer_tests_on_no_image_that_the_run_learned_from(photos, tmp_path):
    config = cswm_rl.SimilarityConfig(photos, out=tmp_path / "run", steps=2, rounds=1)
    run = cswm_rl.learn_similarity(config)["run"]
    held = 4 * len(read_record(run).data[0].held_out)
    assert cswm_rl.transfer(cswm_rl.TransferConfig(run, images=photos, steps=1))["test_images"] == held == 8


def test_videos_of_the_test_digits_cannot_be_scored_on_those(digits, train_small, tmp_path):
    config = cswm_rl.CollectConfig(
        "MovingMNIST", tmp_path / "v.h5", episodes=4, digits=digits, env_kwargs='{"split": "test"}'
    )
    with pytest.raises(InputError, match="test digits"):
        cswm_rl.transfer(cswm_rl.TransferConfig(train_small(cswm_rl.collect(config), steps=1), digits=digits))


def test_similarity_inherits_what_its_starting_run_saw(shapes, train_small, tmp_path):
    start = train_small(shapes, steps=1, holdout=0)
    result = cswm_rl.learn_similarity(
        cswm_rl.SimilarityConfig(shapes, out=tmp_path, start=str(start), steps=2, rounds=1)
    )
    assert "position_error" not in result and not read_record(tmp_path).data[0].held_out
