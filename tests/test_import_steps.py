"""Flat arrays as other tools save them, and episodes from a user's own code."""

import gymnasium as gym
import numpy as np
import pytest

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_envs.errors import InputError
from cswm_envs.spec import ActionSpec

RNG = np.random.default_rng(0)
LENGTHS = np.array([6, 9, 4, 11])
IMAGES = RNG.integers(256, size=(30, 16, 16, 3), dtype=np.uint8)
ACTIONS, REWARDS = RNG.integers(1, 4, size=30), RNG.random(30).astype(np.float32)
"""Row t leaves frame t."""
LAST = np.isin(np.arange(30), LENGTHS.cumsum() - 1)
FIRST, TERMINAL = np.roll(LAST, 1), LAST & (np.arange(30) < 16)
DREAMER = {"image": IMAGES, "is_first": FIRST, "is_last": LAST, "is_terminal": TERMINAL}
REPLAY = DREAMER | {"action": ACTIONS * ~LAST, "reward": np.roll(REWARDS, 1) * ~FIRST}
LAYOUTS = {
    "DreamerV3": REPLAY | {"dyn/stoch": np.ones((30, 32, 32)), "notes": np.array([{}] * 30)},
    "dreamerv3-torch": REPLAY | {"action": np.eye(4)[np.roll(ACTIONS, 1)] * ~FIRST[:, None], "discount": np.ones(30)},
    "RLDS": DREAMER | {"action": ACTIONS * ~LAST, "reward": REWARDS * ~LAST, "discount": np.ones(30)},
    "d3rlpy": {
        "observations": IMAGES.transpose(0, 3, 1, 2),
        "actions": ACTIONS[:, None].astype(np.float32),
        "rewards": REWARDS[:, None],
        "terminals": TERMINAL.astype(np.float32),
        "timeouts": (LAST & ~TERMINAL).astype(np.float32),
    },
    "dones": {"obs": IMAGES, "actions": ACTIONS, "rewards": REWARDS, "dones": LAST, "timeouts": LAST & ~TERMINAL},
}


def require_exact(buffer):
    assert [len(episode) for episode in buffer] == (LENGTHS - 1).tolist() and buffer.info.actions == ActionSpec(
        "discrete", 4
    )
    np.testing.assert_array_equal(buffer.column("frames").transpose(0, 2, 3, 1), IMAGES)
    np.testing.assert_array_equal(
        [buffer.column("actions"), buffer.column("rewards")], [ACTIONS[~LAST], REWARDS[~LAST]]
    )
    assert [(each.terminated.sum(), each.truncated[-1]) for each in buffer] == [(1, False)] * 2 + [(0, True)] * 2


@pytest.fixture
def from_arrays(tmp_path, imported):
    def run(arrays, **options):
        np.savez(tmp_path / "a.npz", **arrays)
        return imported(tmp_path / "a.npz", **options)

    return run


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_steps(from_arrays, layout):
    require_exact(from_arrays(LAYOUTS[layout]))


def test_episodes_go_on_from_one_replay_chunk_to_its_successor(tmp_path, imported):
    (folder := tmp_path / "replay").mkdir()
    for start, ids in ((0, "zz-Mm"), (12, "Mm-aa"), (24, "aa-00")):
        chunk = {name: rows[start : start + 12] for name, rows in REPLAY.items()}
        np.savez_compressed(folder / f"20250101T120000F000-{ids}-{len(chunk['image'])}.npz", **chunk)
    require_exact(imported(folder))


def test_numbered_episodes_keep_their_own_steps(from_arrays):
    arrays = {
        f"{name}_{n}": rows[8 * n : 8 * n + 8 - (name != "frames")]
        for n in range(3)
        for name, rows in (("frames", IMAGES), ("actions", ACTIONS))
    }
    assert from_arrays(arrays)[2].actions.tolist() == ACTIONS[16:23].tolist()


def test_next_observations_give_each_episode_its_last_step(from_arrays):
    buffer = from_arrays(
        {
            "obs": IMAGES[~LAST],
            "next_obs": IMAGES[~FIRST],
            "actions": ACTIONS[~LAST],
            "rewards": REWARDS[~LAST],
            "terminals": TERMINAL[~FIRST],
            "timeouts": (LAST & ~TERMINAL)[~FIRST],
        }
    )
    require_exact(buffer)


@pytest.mark.parametrize(
    ("changes", "flag", "options"),
    [
        ({"action": np.roll(ACTIONS, 1) * ~FIRST}, "--action-rows", {"action_rows": "arriving"}),
        ({"reward": REWARDS}, "--reward-rows", {"reward_rows": "leaving"}),
        ({"action": (ACTIONS * ~LAST).astype(float)}, "--action-kind", {"action_kind": "discrete"}),
    ],
)
def test_what_the_arrays_leave_open_names_its_flag(from_arrays, changes, flag, options):
    with pytest.raises(InputError, match=flag):
        from_arrays(REPLAY | changes)
    require_exact(from_arrays(REPLAY | changes, **options))


def test_a_reward_that_only_the_last_row_has_is_not_lost_unasked(from_arrays):
    arrays = LAYOUTS["d3rlpy"] | {"rewards": 5.0 * TERMINAL}
    with pytest.raises(InputError, match="--final-reward"):
        from_arrays(arrays)
    assert [each.rewards[-1] for each in from_arrays(arrays, final_reward="add")] == [5, 5, 0, 0]


@pytest.mark.parametrize(
    ("actions", "count"), [(ACTIONS - 2, 3), (300 * ACTIONS, 901), (np.c_[ACTIONS, ACTIONS % 2], 8)]
)
def test_whole_numbers_that_are_no_plain_indices_need_a_kind(from_arrays, actions, count):
    arrays = {"frames": IMAGES, "actions": actions[:-1]}
    with pytest.raises(InputError, match="--action-kind"):
        from_arrays(arrays)
    assert from_arrays(arrays, action_kind="discrete").info.actions == ActionSpec("discrete", count)
    np.testing.assert_array_equal(
        from_arrays(arrays, action_kind="continuous").column("actions").squeeze(), actions[:-1]
    )


def test_episodes_are_cut_and_split_as_asked_with_their_steps(from_arrays):
    arrays = {"frames": IMAGES, "actions": ACTIONS}
    assert from_arrays(arrays, episode_frames=tuple(LENGTHS)).column("actions").tolist() == ACTIONS[~LAST].tolist()
    split = from_arrays(arrays, max_episode_steps=10)
    assert list(map(len, split)) == [10, 10, 9] and split.column("actions").tolist() == ACTIONS[:-1].tolist()
    with pytest.raises(InputError, match="does not add up"):
        from_arrays(arrays, episode_frames=(7,))


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"rewards": np.full(30, np.inf)}, {}, "rewards that are NaN or infinite"),
        ({"actions": np.full(30, np.nan)}, {}, "not finite"),
        ({}, {"glob": "*"}, "--glob does not apply"),
        ({}, {"fps": 5}, "--fps does not apply"),
        ({}, {"num_actions": 5}, "--num-actions does not apply"),
        ({}, {"copy_action": True}, "--copy-action does not apply"),
    ],
)
def test_bad_numbers_and_idle_flags_are_refused(from_arrays, changes, options, cause):
    with pytest.raises(InputError, match=cause):
        from_arrays({"frames": IMAGES} | changes, **options)


def episodes():
    for stop, length in zip(LENGTHS.cumsum(), LENGTHS, strict=True):
        steps = slice(stop - length, stop - 1)
        yield {
            "frames": IMAGES[stop - length : stop],
            "actions": ACTIONS[steps],
            "rewards": REWARDS[steps],
            "terminated": TERMINAL[stop - 1],
        }


def test_a_users_own_arrays_become_a_buffer(tmp_path):
    require_exact(Buffer(cswm_rl.write_episodes(tmp_path / "a.h5", episodes(), gym.spaces.Discrete(4))))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"actions": ACTIONS[:6]}, "6 frames but 6 rows of actions"),
        ({"actions": 9 * ACTIONS[:5]}, "not all in Discrete"),
        ({"reward": 1}, "Did you mean rewards"),
        ({"frames": IMAGES[:6] / 255}, "pixel_range"),
        ({"frames": IMAGES[:6] % 5}, "nearly black"),
    ],
)
def test_a_users_mistake_is_named_and_replaces_nothing(tmp_path, changes, cause):
    path, space = tmp_path / "a.h5", gym.spaces.Discrete(4)
    cswm_rl.write_episodes(path, episodes(), space)
    with pytest.raises(InputError, match=cause):
        cswm_rl.write_episodes(path, [next(episodes()) | changes], space, overwrite=True)
    require_exact(Buffer(path))
