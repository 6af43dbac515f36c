"""Seeded property tests of the buffer's round trip and of window sampling."""

import numpy as np
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cswm_data.buffer import Buffer
from cswm_data.episode import BufferInfo, Episode
from cswm_data.writer import write_buffer
from cswm_envs.spec import ActionSpec, ObservationSpec, StackSpec
from cswm_rl.data.batches import WindowSampler
from cswm_rl.data.sampling import Sampling
from cswm_rl.data.trajectories import Trajectories

SEEDED = settings(derandomize=True, deadline=None, max_examples=60, database=None)
LENGTHS = st.lists(st.integers(1, 40), min_size=1, max_size=12)
ACTIONS = st.sampled_from([ActionSpec("none"), ActionSpec("discrete", 1000), ActionSpec("continuous", 3)])


def episodes_for(info, lengths):
    """Random episodes. A frame's first two pixels are its episode and its time, and so is a discrete action."""
    rng = np.random.default_rng(lengths)
    for number, steps in enumerate(lengths):
        count = steps + 1 + info.lead_frames
        frames = rng.integers(256, size=(count, *info.observation.frame_shape), dtype=np.uint8)
        frames[:, 0, 0, 0], frames[:, 0, 0, 1] = number, np.arange(count)
        actions = {
            "none": None,
            "discrete": 50 * number + info.lead_frames + np.arange(steps),
            "continuous": rng.random((steps, 3), np.float32),
        }
        ends = rng.random((2, steps)) < 0.5
        state = {"positions": rng.random((count, 2, 2), np.float32)}
        yield Episode(frames, actions[info.actions.kind], rng.random(steps, np.float32), *ends, state)


@SEEDED
@given(LENGTHS, st.tuples(st.integers(1, 90), st.integers(2, 90)), st.booleans(), ACTIONS, st.integers(0, 3), st.text())
def test_a_buffer_gives_back_what_was_written(tmp_path_factory, lengths, size, grey, actions, lead, note):
    info = BufferInfo(ObservationSpec(size, grey=grey), actions, None, lead, {"note": note})
    write_buffer(path := tmp_path_factory.getbasetemp() / "property.h5", info, episodes_for(info, lengths))
    buffer = Buffer(path)
    assert (buffer.info, buffer.transitions) == (info, sum(lengths))
    for read, written in zip(buffer, episodes_for(info, lengths), strict=True):
        np.testing.assert_equal(read.columns(), written.columns())


@SEEDED
@given(
    LENGTHS,
    st.integers(0, 3),
    st.integers(1, 4),
    st.booleans(),
    st.integers(1, 12),
    st.integers(1, 9),
    st.integers(0, 99),
)
def test_windows_follow_one_episode_in_order(tmp_path_factory, lengths, lead, depth, newest_first, window, size, seed):
    info = BufferInfo(ObservationSpec((2, 2), grey=True), ActionSpec("discrete", 1000), None, lead)
    write_buffer(path := tmp_path_factory.getbasetemp() / "property.h5", info, episodes_for(info, lengths))
    stack, chosen = StackSpec(depth, "newest_first" if newest_first else "oldest_first"), np.arange(0, len(lengths), 2)
    firsts = np.minimum(lead or depth - 1, lead + np.array(lengths) - 1)
    expected = {(n, time) for n in chosen for time in range(firsts[n], lead + lengths[n] - window + 1)}
    assume(len(expected) >= size)
    sampler = WindowSampler(
        Trajectories([Buffer(path)], stack), chosen, Sampling(window, size, seed), None, torch.device("cpu")
    )
    starts = []
    for batch in map(sampler.batch, range(len(expected) // size)):
        stamps = batch.observe(batch.rows)[:, :, 0].view(size, window + 1, depth, 2).long().numpy()
        number, time = stamps[:, 0, stack.lags.index(0)].T
        times = time[:, None] + np.arange(window + 1)
        assert (stamps[..., 0] == number[:, None, None]).all()
        np.testing.assert_array_equal(stamps[..., 1], np.maximum(times[..., None] - stack.lags, 0))
        np.testing.assert_array_equal(batch.actions, 50 * number[:, None] + times[:, :-1])
        starts += zip(number, time, strict=True)
    assert len(set(starts)) == len(starts) > len(expected) - size and set(starts) <= expected
