import shutil
import sys
import threading
import time

import h5py
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_envs.errors import CswmError, InputError
from cswm_rl.data.trajectories import Trajectories
from cswm_rl.optim import muon
from cswm_rl.optim.muon import Muon
from cswm_rl.runs.record import EVENTS, WEIGHTS, read_record
from cswm_rl.runtime import crowding
from cswm_rl.runtime.hardware import torch_threads
from cswm_rl.training import loop, replay, trainer
from cswm_rl.training.trainer import Trainer


def weights(run):
    return (run / WEIGHTS).read_bytes()


@pytest.mark.parametrize("options", [{}, {"preset": "paper"}, {"objective": "vince"}, {"looks": 2}])
def test_a_resumed_run_has_the_weights_of_an_unbroken_one(dots, train_small, tmp_path, monkeypatch, options):
    unbroken = train_small(dots, steps=30, **options)
    update = Trainer.update

    def interrupted(trainer):
        if trainer.step == 17:
            raise KeyboardInterrupt
        return update(trainer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Trainer, "update", interrupted)
        train_small(dots, out=tmp_path, steps=30, **options)
    assert cswm_rl.inspect(cswm_rl.InspectConfig(tmp_path))["steps_done"] == 17
    with pytest.raises(InputError, match="--resume"):
        cswm_rl.load(tmp_path)
    with pytest.raises(InputError, match="seed was 0, now 3"):
        cswm_rl.train(cswm_rl.TrainConfig(out=tmp_path, resume=True, seed=3))
    cswm_rl.train(cswm_rl.TrainConfig(out=tmp_path, resume=True, device="cpu"))
    assert weights(tmp_path) == weights(unbroken) != weights(train_small(dots, steps=30, seed=1, **options))


def test_the_first_command_resumes_a_run_that_was_fitted_to_little_data(collect_dots, train_small):
    path = collect_dots({"control": "none"}, episodes=3)
    options = {"batch_size": 500, "epochs": 2, "action_mode": "copied"}
    run = train_small(path, **options)
    assert read_record(run).recipe.batch_size < 500
    assert train_small(path, out=run, resume=True, **options) == run


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("ignore_actions", [False, True])
def test_predictions_depend_on_actions_unless_they_are_ignored(dots, train_small, preset, ignore_actions):
    model = cswm_rl.load(train_small(dots, preset=preset, ignore_actions=ignore_actions))
    slots = torch.randn(4, 3, 4)
    assert (
        torch.equal(model.predict(slots, [0, 1, 2, 3]), model.predict(slots, np.array([3, 2, 1, 0]))) == ignore_actions
    )


def test_a_buffer_without_actions_implies_ignoring_them(collect_dots, train_small):
    model = cswm_rl.load(train_small(collect_dots({"control": "none"})))
    assert model.predict(torch.zeros(2, 3, 4), None).shape == (2, 3, 4)


def test_continuous_actions(collect_dots, train_small):
    model = cswm_rl.load(train_small(collect_dots({"control": "continuous"})))
    first, second = model.predict(torch.zeros(2, 3, 4), np.array([[1.0, 0.0], [-1.0, 0.5]]))
    assert not torch.equal(first, second)


def test_held_out_episodes_do_not_touch_the_weights(dots, train_small, tmp_path):
    run, changed = train_small(dots), shutil.copy(dots, tmp_path / "changed.h5")
    with h5py.File(changed, "r+") as file:
        for episode in read_record(run).data[0].held_out:
            start, stop = file["frame_offsets"][episode : episode + 2]
            file["frames"][start:stop] = 255 - file["frames"][start:stop]
    assert weights(train_small(changed)) == weights(run)


def test_normalisation_is_right_after_a_short_run(dots, train_small):
    run = train_small(dots, steps=3)
    data = Trajectories([Buffer(dots)], read_record(run).recipe.stacking)
    slots = cswm_rl.load(run).encode(data.observations(data.state_rows(np.arange(120)))).flatten(1)
    assert slots.mean(dim=0).abs().max() < 0.15
    assert (slots.std(dim=0) - 1).abs().median() < 0.15


def test_a_non_finite_loss_stops_training(dots, train_small, tmp_path):
    with pytest.raises(CswmError, match=r"not finite.*--learning-rate"):
        train_small(dots, out=tmp_path, steps=200, learning_rate=1e9, preset="paper")
    assert not (tmp_path / WEIGHTS).exists()


def test_overwriting_needs_the_flag_and_spares_other_files(dots, train_small, tmp_path):
    run = train_small(dots)
    before = weights(run)
    (run / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        train_small(dots, out=run)
    with pytest.raises(InputError, match="factored"):
        train_small(dots, out=run, overwrite=True, action_mode="factored")
    assert weights(run) == before != weights(train_small(dots, out=run, overwrite=True, seed=1))
    assert (run / "notes.txt").read_text() == "mine"
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(InputError, match="not a run"):
        train_small(dots, out=tmp_path, overwrite=True)


def test_flags_override_a_config_file(dots, train_small, tmp_path):
    file = tmp_path / "small.toml"
    file.write_bytes(b'\xef\xbb\xbfepochs = 3\r\nlearning-rate = 1\r\nstack = 4\r\nseed = 4\r\ndata = "x.h5"\r\n')
    recipe = read_record(train_small(dots, config=file, seed=0, learning_rate=0.001)).recipe
    assert (recipe.stack, recipe.seed, recipe.steps, recipe.learning_rate) == (4, 0, 8, 0.001)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("stesp = 3", "Did you mean steps"),
        ('steps = "3"', "steps: Expected"),
        ("holdout = 1.5", "holdout"),
        ("=", "TOML"),
    ],
)
def test_mistakes_in_a_config_file_are_named(dots, train_small, tmp_path, line, cause):
    (tmp_path / "bad.toml").write_text(line)
    with pytest.raises(InputError, match=cause):
        train_small(dots, config=tmp_path / "bad.toml")


def test_unusable_data_is_refused(dots, pong, collect_dots, train_small):
    for data, cause in (
        ((dots, pong), "does not match"),
        ((dots, dots), "same episodes"),
        (collect_dots(episodes=1), "--holdout 0"),
        (collect_dots({"lengths": [1, 2]}, episodes=2), "a batch needs two"),
    ):
        with pytest.raises(InputError, match=cause):
            train_small(data)


def test_a_loaded_model_checks_its_input_and_leaves_the_random_state(dot_run):
    state = torch.get_rng_state()
    model = cswm_rl.load(dot_run)
    assert torch.equal(torch.get_rng_state(), state)
    assert not model.training
    observations = np.random.default_rng(0).integers(0, 256, (4, 9, 20, 20), np.uint8)
    slots = model.encode(observations)
    torch.testing.assert_close(model.encode(observations[::-1]).flip(0), slots)
    for wrong in (
        observations / 255,
        observations[0],
        observations.transpose(0, 2, 3, 1),
        observations.repeat(2, axis=2),
    ):
        with pytest.raises(InputError, match=r"\[B, 9, 20, 20\]"):
            model.encode(wrong)
    for wrong in (None, [0, 1], [0, 1, 2, 4], [0, -1, 0, 0], [0.5] * 4):
        with pytest.raises(InputError, match=r"[aA]ctions"):
            model.predict(slots, wrong)


def test_videos_get_look_slots_that_ignore_place_and_that_predictions_keep(videos, tmp_path, device):
    run = cswm_rl.train(cswm_rl.TrainConfig((videos,), tmp_path, steps=5, batch_size=4, device=device))
    model, images = cswm_rl.load(run), np.zeros((2, 3, 64, 64), np.uint8)
    model.encoder.background.zero_()
    images[0, :, 16:26, 16:20] = images[1, :, 32:42, 40:44] = 200
    slots = model.encode(images)
    assert slots.shape == (2, 24, 8) and not torch.allclose(slots[0, :12], slots[1, :12], atol=0.1)
    torch.testing.assert_close(slots[0, 12:], slots[1, 12:], atol=1e-4, rtol=0)
    assert torch.equal(model.predict(slots)[:, 12:], slots[:, 12:])


def test_init_takes_shape_and_weights_and_remembers_what_was_trained_on(dot_run, dots, collect_dots, tmp_path):
    options = {"init": dot_run, "steps": 1, "learning_rate": 1e-9, "device": "cpu"}
    run = cswm_rl.train(cswm_rl.TrainConfig((collect_dots(seed=5),), tmp_path / "run", **options))
    for ours, theirs in zip(cswm_rl.load(run).parameters(), cswm_rl.load(dot_run).parameters(), strict=True):
        torch.testing.assert_close(ours, theirs)
    held_out = read_record(dot_run).data[0].held_out
    assert cswm_rl.evaluate(cswm_rl.EvalConfig(run, dots))["episodes"] == len(held_out)
    with pytest.raises(InputError, match="does not fit"):
        cswm_rl.train(cswm_rl.TrainConfig((dots,), tmp_path / "other", num_objects=7, **options))


@pytest.mark.parametrize("shape", [(24, 40), (40, 24)])
def test_muon_takes_pytorchs_steps(shape):
    ours, theirs = ([torch.nn.Parameter(torch.ones(shape)) for _ in range(2)] for _ in range(2))
    optimisers = Muon(ours, 0.1, 0.2), torch.optim.Muon(theirs, 0.1, 0.2, 0.9, adjust_lr_fn="match_rms_adamw")
    for gradients in torch.randn(3, 2, *shape, generator=torch.Generator().manual_seed(0)):
        for matrices, optimiser in zip((ours, theirs), optimisers, strict=True):
            matrices[0].grad, matrices[1].grad = gradients.clone()
            optimiser.step()
    assert ours[0].std() > 0.03
    torch.testing.assert_close(torch.stack(ours), torch.stack(theirs), atol=5e-3, rtol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("options", [{}, {"objective": "vince"}, {"looks": 2}, {"preset": "paper"}])
def test_a_replayed_graph_trains_as_eager_steps_do(dots, train_small, monkeypatch, options):
    def losses(**more):
        run = train_small(dots, steps=8, device="cuda", precision="float32", learning_rate=1e-4, **options, **more)
        return [event.value for event in EventAccumulator(str(run / EVENTS)).Reload().Scalars("loss/total")]

    monkeypatch.setattr(loop, "LOG_STEPS", 1)
    replayed = losses()
    monkeypatch.setattr(replay, "EAGER_STEPS", 100)
    assert replayed == pytest.approx(losses(), rel=2e-3)
    assert replayed != pytest.approx(losses(seed=1), rel=2e-3)


def test_a_flag_that_equals_its_default_overrides_a_config_file(dots, train_small, tmp_path):
    (tmp_path / "c.toml").write_text('device = "cuda:7"\nignore_actions = true')
    run = train_small(dots, config=tmp_path / "c.toml", device="auto", action_mode="copied", steps=1)
    assert read_record(run).recipe.action_mode == "copied"


@pytest.mark.parametrize(
    ("precision", "dtype", "convolutions"), [("float32", torch.float32, "ieee"), ("auto", torch.bfloat16, "tf32")]
)
def test_precision_reaches_muon_and_cudas_convolutions(dots, train_small, monkeypatch, precision, dtype, convolutions):
    used = set()
    for module in (muon, trainer):
        monkeypatch.setattr(module, "has_fast_bfloat16", lambda device: True)
    monkeypatch.setattr(
        muon, "_orthogonalised", lambda each: used.add((each.dtype, torch.backends.cudnn.conv.fp32_precision)) or each
    )
    train_small(dots, steps=1, precision=precision)
    assert used == {(dtype, convolutions)} and torch.backends.cudnn.allow_tf32


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")
def test_making_way_for_other_programs_changes_no_weight_and_leaves_no_thread(dots, train_small, monkeypatch):
    def trained(others):
        monkeypatch.setattr(crowding, "_seconds_of_others", lambda cores: others * time.monotonic())
        with torch_threads(2):
            return weights(train_small(dots, steps=4, hidden_dim=256, batch_size=64))

    holders, hold = [], crowding._hold_a_team
    monkeypatch.setattr(crowding, "LOOK_SECONDS", 0.01)
    monkeypatch.setattr(
        crowding, "_hold_a_team", lambda event: holders.append(threading.current_thread()) or hold(event)
    )
    quiet = trained(others=0)
    assert not holders
    assert trained(others=1000) == quiet and holders and not any(thread.is_alive() for thread in holders)
