import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import cswm_rl
from cswm_envs.errors import InputError
from cswm_envs.spec import ObservationSpec
from cswm_rl.downstream import fine_tuning, run
from cswm_rl.downstream.labelled import Labelled, as_observations, read_classes, read_digits
from cswm_rl.runs.record import read_record
from cswm_rl.runs.seen import Seen


@pytest.fixture
def bars(tmp_path):
    """Upright and level bars, in files of several sizes and modes."""
    rng = np.random.default_rng(0)
    for number in range(40):
        image, (place, name) = np.zeros((20, 20), np.uint8), (rng.integers(3, 15), ("=level", "upright ü")[number % 2])
        image[place : place + 2, 2:18] = 150 + number
        (folder := tmp_path / "bars" / name).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(image.T if number % 2 else image).resize((20 + number % 3 * 10,) * 2)
        picture.convert(("L", "RGB", "RGBA")[number % 3]).save(folder / f"{number}.PNG")
    (tmp_path / "bars" / "Thumbs.db").write_text("not an image")
    return tmp_path / "bars"


@pytest.mark.parametrize("with_transition", [False, True])
def test_a_users_classes_are_learned(dot_run, bars, with_transition, device):
    result = cswm_rl.transfer(
        cswm_rl.TransferConfig(dot_run, images=bars, steps=100, with_transition=with_transition, device=device)
    )
    assert result["classes"] == ["=level", "upright ü"] and (result["labels"], result["test_images"]) == (32, 8)
    assert min(result["finetune"], result["scratch"]) > 0.8 > result["chance"]


def test_normalisation_is_right_after_a_short_fine_tuning(dot_run):
    images = torch.randint(256, (200, 3, 8, 8), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    start = fine_tuning.Classifier(cswm_rl.load(dot_run), 2, False)
    network, _ = fine_tuning.fine_tune(start, Labelled(images, torch.arange(200) % 2), 2, 0, "short")
    slots = network.model.encode(as_observations(images, start.model.spec.observation_shape, torch.Generator()))
    normalised = network.norm(slots.flatten(1)).detach()
    assert normalised.mean(dim=0).abs().median() < 0.3 and 0.7 < normalised.std(dim=0).median() < 1.4


def test_digits_are_as_large_as_in_the_runs_videos(digits, train_small, tmp_path):
    options = cswm_rl.CollectConfig("MovingMNIST", tmp_path / "d.h5", episodes=4, size=(32, 48), digits=digits)
    record = read_record(train_small(cswm_rl.collect(options), steps=1))
    assert read_digits(digits, record, Seen())[1].images.shape[1:] == (1, 14, 21)


def test_both_arms_keep_to_the_same_labels_and_see_the_test_set_once(dot_run, digits, monkeypatch):
    trained, scored = [], []
    train, logits = fine_tuning._train, fine_tuning.Classifier.logits
    monkeypatch.setattr(
        fine_tuning, "_train", lambda start, data, *rest: trained.append(data) or train(start, data, *rest)
    )
    monkeypatch.setattr(
        fine_tuning.Classifier, "logits", lambda own, images: scored.append(len(images)) or logits(own, images)
    )
    run.transfer(cswm_rl.TransferConfig(dot_run, labels=20, digits=digits, steps=2))
    assert [len(data) for data in trained] == [10, 10, 20] * 2 and torch.equal(trained[2].images, trained[5].images)
    assert scored.count(30) == 2 and set(scored) == {10, 30}


def test_every_beginning_of_the_order_is_balanced():
    data = Labelled(torch.zeros(60), torch.tensor([0] * 40 + [1] * 10 + [2] * 10))
    assert data[data.balanced_order(torch.Generator())].labels[:12].bincount().tolist() == [4, 4, 4]


def test_an_image_lands_whole_at_every_place_and_fills_the_stack():
    stacks = as_observations(torch.ones(300, 1, 2, 3, dtype=torch.uint8), (6, 4, 5), torch.Generator())
    assert (stacks.sum(dim=(2, 3)) == 6).all() and (stacks == stacks[:, :1]).all() and len(stacks.unique(dim=0)) == 9


def test_copies_never_lie_on_both_sides_of_the_split(bars):
    for path in list(bars.glob("*/*.PNG")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    train, test, _ = read_classes(bars, ObservationSpec((20, 20)), Seen())
    assert len(test) == 16 and not any((train.images == image).all(dim=(1, 2, 3)).any() for image in test.images)


def test_a_given_test_folder_is_used_without_its_copies_of_training_images(bars, tmp_path):
    for part in ("Train", "test"):
        shutil.copytree(bars, tmp_path / "split" / part)
    for path in (tmp_path / "split" / "Train").glob("*/1?.PNG"):
        path.unlink()
    assert list(map(len, read_classes(tmp_path / "split", ObservationSpec((20, 20)), Seen())[:2])) == [30, 10]


def test_mistakes_are_named(dot_run, bars):
    with pytest.raises(InputError, match="to the 32 training images"):
        cswm_rl.transfer(cswm_rl.TransferConfig(dot_run, labels=33, images=bars))
    (bars / "=level" / "broken.png").write_bytes(b"\x89PNG")
    with pytest.raises(InputError, match=r"broken\.png"):
        cswm_rl.transfer(cswm_rl.TransferConfig(dot_run, images=bars))
