import gzip
import math
import shutil
from statistics import fmean

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score

import cswm_rl
from cswm_envs.errors import InputError
from cswm_rl.sb3 import VecSlots, make_env
from cswm_rl.similarity import losses, surrogates
from cswm_rl.similarity.browse import path_between
from cswm_rl.similarity.scores import retrieval_auc
from cswm_rl.training import loop
from cswm_rl.training.trainer import Trainer


def learn(out, **options):
    return cswm_rl.learn_similarity(
        cswm_rl.SimilarityConfig(out=out, **({"steps": 12, "rounds": 2, "device": "cpu"} | options))
    )


def squared(first, second):
    return fmean((a - b) ** 2 for a, b in zip(first.tolist(), second.tolist(), strict=True))


def test_the_poset_loss_against_a_hand_calculation_and_its_margin_acts(monkeypatch):
    samples, medoids = torch.randn(2, 4, 3, generator=torch.Generator().manual_seed(0))
    tied, present = [(0, 1), (1, 2), (0, 2), (0, 1)], torch.tensor([True, True, True, False])
    near = torch.tensor([[medoid in pair for medoid in range(4)] for pair in tied])
    variance = fmean(squared(samples[i], medoids[j]) for i in range(4) for j in tied[i])
    expected = []
    for sample, pair in zip(samples, tied, strict=True):
        odds = [math.exp(-squared(sample, medoids[j]) / (2 * variance) - losses.MARGIN * (j in pair)) for j in range(3)]
        expected.append(-math.log(sum(odds[j] for j in pair) / sum(odds)))
    loss = losses.poset_loss(samples.requires_grad_(), medoids, near, present)
    assert loss.item() == pytest.approx(fmean(expected), rel=1e-4)
    monkeypatch.setattr(losses, "MARGIN", 0)
    gradients = [
        torch.autograd.grad(each, samples)[0] for each in (loss, losses.poset_loss(samples, medoids, near, present))
    ]
    assert gradients[0].norm() > 1.2 * gradients[1].norm()


def test_class_and_triplet_losses_leave_out_the_unlabelled():
    values, labels = torch.randn(4, 3, generator=torch.Generator().manual_seed(0)), torch.tensor([0, 0, 1, -1])
    values[2] = values[0] + 0.1
    surprises = [-math.log(values[i].softmax(0)[labels[i]]) for i in range(3)]
    assert losses.class_loss(values, labels).item() == pytest.approx(fmean(surprises), rel=1e-5)
    hinges = [
        max(0, squared(values[a], values[1 - a]) - squared(values[a], values[2]) + losses.TRIPLET_MARGIN)
        for a in (0, 1)
    ]
    assert losses.triplet_loss(values, labels).item() == pytest.approx(fmean(hinges), rel=1e-5) != 0


def test_auc_is_scikit_learns_with_ties():
    rng = np.random.default_rng(0)
    features, labels = rng.integers(3, size=(40, 2)).astype("f"), rng.integers(3, size=40)
    areas = [
        roc_auc_score(np.delete(labels == labels[i], i), -np.delete(np.linalg.norm(features - features[i], axis=1), i))
        for i in range(40)
    ]
    assert retrieval_auc(features, labels) == pytest.approx(fmean(areas))
    assert retrieval_auc(0 * features, labels) == 0.5


def test_classes_never_mix_groups_that_lie_apart():
    rng = np.random.default_rng(0)
    groups = np.arange(600) % 4
    features = (10 * np.eye(8)[groups] + rng.normal(size=(600, 8))).astype("f")
    first = surrogates.first_classes(features, 32, rng)
    for classes in (first, surrogates.regrouped(features, first)):
        labelled = classes.labels >= 0
        assert 0.3 < labelled.mean() < 1 and (groups[classes.medoids[classes.labels]] == groups)[labelled].all()
        assert (groups[classes.medoids[classes.near[:, 0]]] == groups).all()
    ordered = surrogates.poset(features, classes, 0)
    assert (np.diff(np.linalg.norm(features[ordered] - features[classes.medoids[0]], axis=1)) >= 0).all()


def test_the_way_between_follows_the_data_round_a_bend():
    angles = np.random.default_rng(0).permutation(np.linspace(0.1, 4.4, 40))
    start, end, *arc = np.array([[np.cos(angle), np.sin(angle)] for angle in (0, 4.5, *angles)], "f")
    assert angles[path_between(np.array(arc), start, end)].tolist() == sorted(angles)


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos" / "inner").mkdir(parents=True)
    for number in range(41):
        image = np.zeros((24, 24, 3), np.uint8)
        image[4:20, 4 : 6 + number % 14] = 100 + number
        Image.fromarray(image if number % 2 else image.swapaxes(0, 1)).resize((24, 24 + number % 2)).save(
            folder / f"é {number}.png"
        )
    return folder.parent


def test_a_folder_can_be_learned_moved_and_browsed(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = shutil.move(learn(None, data=photos)["run"], "moved")
    found = cswm_rl.browse(cswm_rl.BrowseConfig(run, str(photos / "inner" / "é 40.png"), count=3))["nearest"]
    assert (found[0]["image"], found[0]["name"], len(found)) == (40, "inner/é 40.png", 3) and found[0][
        "distance"
    ] < 1e-3
    assert not {2, 12} & {
        image["image"] for image in cswm_rl.browse(cswm_rl.BrowseConfig(run, between=("2", "12")))["between"]
    }
    classes = cswm_rl.browse(cswm_rl.BrowseConfig(run))["classes"]
    assert len(classes) > 1 and all(each["medoid"]["image"] in each["members"] for each in classes)
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["between.png", "classes.png", "nearest.png"]
    for options, cause in (({}, "--overwrite"), ({"nearest": "41", "overwrite": True}, "0 to 40")):
        with pytest.raises(InputError, match=cause):
            cswm_rl.browse(cswm_rl.BrowseConfig(run, **options))


def test_a_video_resumes_to_the_weights_of_an_unbroken_run(photos, tmp_path, monkeypatch):
    first, *rest = (Image.open(path).resize((24, 24)) for path in sorted(photos.glob("*/*.png")))
    first.save(video := tmp_path / "film.gif", save_all=True, append_images=rest)
    update = Trainer.update

    def interrupted(trainer):
        if trainer.step == 8:
            raise KeyboardInterrupt
        return update(trainer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Trainer, "update", interrupted)
        learn(tmp_path / "broken", data=video)
    learn(tmp_path / "broken", data=video, resume=True)
    learn(tmp_path / "whole", data=video)
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("broken", "whole")}) == 1


@pytest.mark.parametrize("loss", ["poset", "classes", "triplet"])
def test_the_result_is_an_ordinary_run(tmp_path, loss, device):
    options = {"episodes": 20, "env_kwargs": '{"num_objects": 2, "num_steps": 30}', "workers": 1}
    shapes = cswm_rl.collect(cswm_rl.CollectConfig("Shapes", tmp_path / "shapes.h5", **options))
    errors = learn(run := tmp_path / "run", data=shapes, loss=loss, device=device, start="whitened-hog")[
        "position_error"
    ]
    assert errors[loss] < 0.8 * errors["random"]
    assert VecSlots(make_env(run), run).reset().shape == (1, 96)
    trained = cswm_rl.train(cswm_rl.TrainConfig((shapes,), tmp_path / "world", init=run, steps=1, batch_size=4))
    assert cswm_rl.load(trained).transition


def test_real_digits_beat_hog_and_their_training_labels_play_no_part(outside_data, tmp_path):
    for name in ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"):
        content, count = gzip.decompress((outside_data / "mnist" / f"{name}-ubyte.gz").read_bytes()), 1500
        body = content[8 : 16 + 784 * count] if "images" in name else content[8 : 8 + count]
        body = bytes(count) if name == "train-labels-idx1" else body
        (tmp_path / f"{name}-ubyte").write_bytes(content[:4] + count.to_bytes(4) + body)
    auc = learn(tmp_path / "run", digits=tmp_path, steps=150)["auc"]
    assert 0.75 < auc["hog"] < auc["poset"] - 0.05
    assert cswm_rl.load(tmp_path / "run").encode(np.zeros((2, 1, 28, 28), np.uint8)).shape == (2, 12, 8)


def test_images_that_are_all_alike_are_refused(tmp_path):
    for number in range(30):
        Image.new("L", (20, 20)).save(tmp_path / f"{number}.png")
    with pytest.raises(InputError, match="one group"):
        learn(tmp_path / "run", data=tmp_path)
