import numpy as np
import pytest
import torch
from torch.nn import functional as F

from cswm_data.buffer import Buffer
from cswm_envs.spec import StackSpec
from cswm_rl.data.augmentation import DRAWS, augment
from cswm_rl.data.batches import WindowSampler
from cswm_rl.data.cutouts import cut_out
from cswm_rl.data.sampling import Sampling
from cswm_rl.data.trajectories import Trajectories

KINDS = ("crop", "colour", "blur", "shift", "warp")


def pixels(*shape):
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_changes_the_frames_of_a_stack_alike(kind, channels):
    stacks = pixels(16, channels, 20, 30).repeat(1, 2, 1, 1)
    changed = augment(stacks, [kind], torch.rand(16, DRAWS, generator=torch.Generator().manual_seed(1)), channels)
    assert changed.dtype == torch.uint8 and (changed != stacks).float().mean() > 0.2
    assert torch.equal(*changed.chunk(2, dim=1))


def test_a_shift_moves_whole_pixels_and_repeats_the_edge():
    stacks, draws = pixels(1, 3, 20, 30), torch.zeros(1, DRAWS)
    draws[0, 5:7] = torch.tensor([0.99, 0.3])
    assert torch.equal(augment(stacks, ["shift"], draws, 3), F.pad(stacks, [4] * 4, "replicate")[..., 8:, 2:32])


def test_a_crop_is_a_bilinear_enlargement(monkeypatch):
    monkeypatch.setattr("cswm_rl.data.augmentation.LEAST_CROP_AREA", 0.25)
    stacks, draws = pixels(1, 1, 20, 32), torch.full((1, DRAWS), 0.5)
    draws[0, 0] = 1
    expected = F.interpolate(stacks.float(), scale_factor=2, mode="bilinear")[..., 10:30, 16:48]
    assert (augment(stacks, ["crop"], draws, 1) - expected).abs().max() <= 0.51


@pytest.mark.parametrize("per", ["window", "frame"])
def test_draws_follow_the_seed_and_are_shared_as_asked(dots, per):
    data = Trajectories([Buffer(dots)], StackSpec())

    def views(seed, step):
        sampling = Sampling(2, 4, seed, augment=KINDS, augment_per=per)
        batch = WindowSampler(data, np.arange(9), sampling, None, torch.device("cpu")).batch(step)
        return batch.observe(torch.full((4, 3), 5)).unflatten(0, (4, 3))

    seen = views(0, 7)
    assert torch.equal(seen, views(0, 7)) and not torch.equal(seen, views(0, 8)) and not torch.equal(seen, views(1, 7))
    assert torch.equal(seen[:, 0], seen[:, 1]) == (per == "window") and not torch.equal(seen[0], seen[1])


def test_a_cut_out_holds_one_thing_whole_and_centred():
    frames = np.full((20, 1, 40, 40), 50, np.uint8)
    frames[:, :, :4, :6], frames[:, :, 10:16, 8:12] = 250, 0
    cutouts = cut_out(frames, np.full((1, 40, 40), 50, np.uint8), 24, np.random.default_rng(0))
    bright, dark = np.zeros((2, 1, 24, 24), np.int16)
    bright[:, 10:14, 9:15], dark[:, 9:15, 10:14] = 200, -50
    assert {cutout.tobytes() for cutout in cutouts} == {bright.tobytes(), dark.tobytes()}
