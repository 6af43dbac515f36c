"""Speed must not change the mathematics: every fast path against the plain model, on generated cases."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.plain import PlainModel
from cswm_data.buffer import Buffer
from cswm_data.episode import BufferInfo, Episode
from cswm_data.writer import write_buffer
from cswm_envs.spec import ActionSpec, ObservationSpec, StackSpec
from cswm_rl.data.feeds import choose_feed
from cswm_rl.data.patch_index import PatchIndex
from cswm_rl.data.trajectories import Trajectories
from cswm_rl.models.spec import ModelSpec
from cswm_rl.models.world_model import new_model
from cswm_rl.objectives.hinge import HingeOptions, hinge_terms
from cswm_rl.runtime.patches import PatchGrid, SharedPatches, share_background

ACTIONS, STEPS = ActionSpec("discrete", 3), 9
CASES = {
    "size": st.tuples(st.integers(20, 33), st.integers(20, 33)) | st.sampled_from([(25, 35), (20, 25)]),
    "grey": st.booleans(),
    "stack": st.integers(1, 3),
    "slots": st.integers(1, 4),
    "batch": st.integers(1, 7),
    "seed": st.integers(0, 1000),
}
examples = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def specks(folder, size, grey, stack, seed, density=0.004):
    """An episode of specks on a striped background, in which whole frames repeat too."""
    rng, spec = np.random.default_rng(seed), ObservationSpec(size, grey=grey)
    shape = (5, *spec.frame_shape)
    stripes = 40 * (np.arange(size[1]) // 10)
    frames = np.where(rng.random(shape) < density, rng.integers(256, size=shape), stripes).astype(np.uint8)
    never = np.zeros(STEPS, bool)
    episode = Episode(
        frames[rng.integers(5, size=STEPS + 1)], rng.integers(3, size=STEPS), never.astype("f"), never, never
    )
    write_buffer(folder / "specks.h5", BufferInfo(spec, ACTIONS), [episode])
    return Trajectories([Buffer(folder / "specks.h5")], StackSpec(stack))


def small_model(data, encoder, transition, slots, seed):
    shape = data.observations(np.array([0])).shape[1:]
    return new_model(
        ModelSpec(shape, ACTIONS, encoder, transition, "copied", slots, 3, 48, data.stack_rows.shape[1]), seed
    )


def in_plain_order(model):
    """The model's layers, in the order in which PlainModel holds them."""
    encoder, transition = model.encoder, model.transition
    layers = [layer for pair in zip(encoder.convolutions, encoder.norms, strict=False) for layer in pair]
    return torch.nn.ModuleList([*layers, encoder.convolutions[-1], encoder.mlp, transition.edge, transition.node])


def assert_same(ours, theirs, tolerance):
    """Close relative to the largest entry, since some gradients are zero but for rounding."""
    ours, theirs = (torch.cat([tensor.flatten().double() for tensor in tensors]) for tensors in (ours, theirs))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * theirs.abs().max().item())


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-3), (torch.float64, 1e-9)])
@pytest.mark.parametrize("encoder", ["small", "medium", "large"])
@examples
@given(shared=st.booleans(), **CASES)
def test_the_paper_model_matches_the_plain_one(
    tmp_path_factory, encoder, dtype, tolerance, shared, size, grey, stack, slots, batch, seed
):
    data = specks(tmp_path_factory.getbasetemp(), size, grey, stack, seed)
    model = small_model(data, encoder, "paper", slots, seed).to(dtype)
    plain, layers = PlainModel(model.spec).to(dtype), in_plain_order(model)
    plain.load_state_dict(dict(zip(plain.state_dict(), layers.state_dict().values(), strict=True)))
    rng, grid = np.random.default_rng(seed), model.encoder.patch_grid
    rows, shuffle = rng.integers(STEPS, size=batch), torch.from_numpy(rng.permutation(batch))
    actions = torch.from_numpy(data.actions[rows])
    pixels = [torch.from_numpy(data.observations(rows + offset)) for offset in (0, 1)]
    inputs = [PatchIndex(data, grid).share(rows + offset) for offset in (0, 1)] if shared and grid else pixels

    state, following = map(model.encoder, inputs)
    loss = sum(hinge_terms(state, model.advance(state, actions), following, shuffle, HingeOptions()).values())
    expected = plain.loss(pixels[0].to(dtype) / 255, actions, pixels[1].to(dtype) / 255, shuffle)
    assert_same([loss], [expected], tolerance / 10)
    assert_same(layers.buffers(), list(plain.extractor.buffers()), tolerance / 100)
    assert_same(
        torch.autograd.grad(loss, layers.parameters()), torch.autograd.grad(expected, plain.parameters()), tolerance
    )
    assert_same([model.eval().encoder(inputs[0])], [plain.eval().encode(pixels[0].to(dtype) / 255)], tolerance / 100)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-3), (torch.float64, 1e-9)])
@examples
@given(**CASES)
def test_the_keypoint_encoder_is_the_same_on_shared_patches(
    tmp_path_factory, dtype, tolerance, size, grey, stack, slots, batch, seed
):
    data = specks(tmp_path_factory.getbasetemp(), size, grey, stack, seed)
    rows = np.random.default_rng(seed).integers(STEPS, size=batch)
    shared = small_model(data, "keypoint", "joint", slots, seed).encoder.to(dtype).train(batch > 1)
    shared.adapt(torch.from_numpy(data.frames[np.arange(STEPS)]))
    shared.norm.eps = 0.01  # Equal observations have no variance, and a small eps would magnify their rounding.
    dense, results = copy.deepcopy(shared), []
    inputs = PatchIndex(data, shared.patch_grid).share(rows), torch.from_numpy(data.observations(rows))
    for encoder, observations in zip((shared, dense), inputs, strict=True):
        state, terms = encoder.with_terms(observations)
        loss = (state * torch.arange(state.numel()).view_as(state).sin()).sum() + terms["coverage"]
        gradients = torch.autograd.grad(loss, encoder.parameters())
        results.append([state, terms["coverage"], encoder.norm.running_mean, encoder.norm.running_var, *gradients])
    assert_same(*results, tolerance)


@pytest.mark.parametrize(("density", "kind"), [(0.001, SharedPatches), (1.0, torch.Tensor)])
def test_patches_are_shared_only_where_they_repeat(tmp_path, density, kind):
    data = specks(tmp_path, (30, 30), False, 1, seed=0, density=density)
    rows = np.unique(data.frame_ids, return_index=True)[1]
    assert isinstance(
        choose_feed(data, PatchGrid(13, 5, 4), torch.device("cpu"), rows).observations(torch.from_numpy(rows)), kind
    )


def test_importing_changes_no_global_setting(shell):
    script = """
import logging, os, warnings, numpy, torch, sklearn, stable_baselines3, ale_py
def state():
    return (dict(os.environ), torch.get_num_threads(), torch.get_default_dtype(), torch.get_float32_matmul_precision(),
            torch.backends.cudnn.benchmark, torch.is_grad_enabled(), torch.get_rng_state().tolist(), numpy.geterr(),
            numpy.random.get_state()[1].tolist(), list(logging.root.handlers))
before = state()
import cswm_rl.sb3
[getattr(cswm_rl, name) for name in cswm_rl.__all__]
print(state() == before)
"""
    assert shell("python", "-c", script).stdout == "True\n"


@examples
@given(**CASES)
def test_sharing_the_background_changes_no_slot(tmp_path_factory, size, grey, stack, slots, batch, seed):
    data = specks(tmp_path_factory.mktemp("data"), size, grey, stack, seed, density=0.0002)
    encoder = small_model(data, "keypoint", "joint", slots, seed).encoder.eval()
    encoder.adapt(torch.from_numpy(data.frames[np.arange(STEPS)]))
    pixels = torch.from_numpy(data.observations(np.arange(8 + batch) % STEPS))
    pixels[0, 0, -1, 0] = pixels[1, -1, 0, -1] = 255
    assert isinstance(share_background(pixels, encoder.background, encoder.patch_grid), SharedPatches)
    assert_same([encoder(pixels)], [encoder(pixels.float())], 1e-5)
