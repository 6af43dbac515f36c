import numpy as np
import pytest
import torch

from cswm_data.buffer import Buffer
from cswm_envs.spec import StackSpec
from cswm_rl.data.batches import WindowSampler
from cswm_rl.data.feeds import ResidentFeed
from cswm_rl.data.sampling import Sampling
from cswm_rl.data.split import held_out_episodes
from cswm_rl.data.trajectories import Trajectories


@pytest.mark.parametrize(("order", "ages"), [("oldest_first", [2, 1, 0]), ("newest_first", [0, 1, 2])])
def test_an_epoch_visits_each_window_once_and_stays_within_episodes(dots, collect_dots, order, ages):
    buffers = [Buffer(dots), Buffer(collect_dots(seed=1))]
    data, chosen = Trajectories(buffers, StackSpec(3, order)), np.array([3, 125])
    episodes = {3: buffers[0][3], 125: buffers[1][5]}
    count = sum(len(episode) - 2 - 4 + 1 for episode in episodes.values())
    sampler = WindowSampler(data, chosen, Sampling(4, 1, 0), None, torch.device("cpu"))
    visited = set()
    for step in range(count):
        batch = sampler.batch(step)
        clocks = batch.observe(batch.rows)[:, ::3, 0, 0].long()
        number, start = data.episode_of_row[batch.rows[0, 0]], int(clocks[0].max())
        assert clocks.tolist() == [[start + offset - age for age in ages] for offset in range(5)]
        assert batch.actions[0].tolist() == episodes[number].actions[start : start + 4].tolist()
        visited.add((number, start))
    assert len(visited) == count


def test_lead_frames_fill_the_first_stack_and_take_no_step(collect_dots):
    buffer = Buffer(collect_dots(protocol="paper"))
    data = Trajectories([buffer], StackSpec(2, "newest_first"))
    starts = data.window_starts(np.arange(20), 10)
    assert data.observations(starts)[:, ::3, 0, 0].tolist() == [[1, 0]] * 20
    assert data.actions[starts[7] + np.arange(10)].tolist() == buffer[7].actions.tolist()


def test_frames_are_the_same_from_memory_disk_and_a_device(dots):
    in_memory, on_disk = (Trajectories([Buffer(dots)], StackSpec(), memory_gb=gb) for gb in (1, 1e-6))
    rows = np.random.default_rng(0).integers(2000, size=(5, 7))
    np.testing.assert_array_equal(on_disk.observations(rows), in_memory.observations(rows))
    np.testing.assert_array_equal(
        ResidentFeed(on_disk, torch.device("cpu")).stacks(torch.from_numpy(rows[0])), in_memory.observations(rows[0])
    )


@pytest.mark.parametrize(
    ("steps", "share", "count"), [([10] * 1000, 0.1, 100), ([10] * 5, 0, 0), ([900], 0.1, 0), ([900, 5], 0.1, 1)]
)
def test_how_many_episodes_are_held_out(steps, share, count):
    assert len(held_out_episodes(np.array(steps), share)) == count


@pytest.mark.parametrize("size", [8, 9])
@pytest.mark.parametrize("negatives", ["episodic", "time-aligned"])
def test_negatives_are_of_the_chosen_kind(collect_dots, negatives, size):
    data = Trajectories([Buffer(collect_dots({"lengths": [15, 16]}))], StackSpec())
    sampler = WindowSampler(data, np.arange(10), Sampling(2, size, 0, negatives), None, torch.device("cpu"))
    for batch in map(sampler.batch, range(30)):
        rows = batch.rows[:, :-1].flatten().numpy()
        episodes = data.episode_of_row[rows]
        same_episode, same_step = (
            values == values[batch.negatives] for values in (episodes, rows - data.first_row[episodes])
        )
        assert (same_episode == (negatives == "episodic")).all() and (same_step != same_episode).all()
