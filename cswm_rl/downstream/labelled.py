"""Labelled images, and how one image becomes an encoder's observation."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cswm_data.buffer import frame_ids
from cswm_data.image_folders import image_files, read_as_frame
from cswm_data.limits import require_fits_memory
from cswm_envs.errors import InputError
from cswm_envs.mnist import Split, load_digits
from cswm_envs.moving_mnist import CANVAS
from cswm_envs.own_envs import shows_digits
from cswm_envs.spec import ObservationSpec
from cswm_rl.runs.record import RunRecord
from cswm_rl.runs.seen import Seen

log = logging.getLogger(__name__)

TEST_SHARE = 0.2
FEWEST_IMAGES_OF_A_CLASS = 3


@dataclass(frozen=True)
class Labelled:
    images: Tensor
    """uint8 ``[N, C, h, w]``, no larger than a frame."""
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Tensor | slice) -> "Labelled":
        return Labelled(self.images[index], self.labels[index])

    def to(self, device: torch.device) -> "Labelled":
        return Labelled(self.images.to(device), self.labels.to(device))

    def balanced_order(self, generator: torch.Generator) -> Tensor:
        """A random order in which the classes take turns, so that every beginning of it is balanced."""
        order = torch.randperm(len(self), generator=generator)
        members = F.one_hot(self.labels[order])
        return order[(members.cumsum(dim=0) * members).sum(dim=1).argsort(stable=True)]


def as_observations(images: Tensor, shape: tuple[int, int, int], generator: torch.Generator) -> Tensor:
    """Each image at a uniformly random place on a black frame, which fills every frame of the stack."""
    (count, channels, height, width), device = images.shape, images.device
    top, left = (
        torch.randint(room + 1, (count, 1), generator=generator, device=generator.device).to(device)
        + torch.arange(side, device=device)
        for room, side in ((shape[1] - height, height), (shape[2] - width, width))
    )
    canvas = images.new_zeros(count, *shape[1:], channels)
    canvas[torch.arange(count, device=device)[:, None, None], top[..., None], left[:, None]] = images.movedim(1, 3)
    return canvas.repeat(1, 1, 1, shape[0] // channels).movedim(3, 1)


def _digit_size(size: tuple[int, ...], record: RunRecord) -> tuple[int, int]:
    """As large as they were in the run's videos, if those were of digits, and never larger than a frame."""
    spec = record.observation
    if shows_digits(record.env):
        top, bottom, left, right = spec.crop or (0, CANVAS, 0, CANVAS)
        size = (round(size[0] * spec.size[0] / (bottom - top)), round(size[1] * spec.size[1] / (right - left)))
    return max(1, min(size[0], *spec.size)), max(1, min(size[1], *spec.size))


def _without_known(test: Labelled, train: Labelled, seen: Seen, source: object) -> Labelled:
    known = seen | Seen(frames=frame_ids(train.images.numpy()))
    new = test[torch.from_numpy(~known.has_frames(test.images.numpy()))]
    if not len(new):
        raise InputError(f"Every test image of {source} is also a training image, here or of the run. Give new ones.")
    if len(new) < len(test):
        log.info("Leaving out %d test images that are also training images, here or of the run.", len(test) - len(new))
    return new


def read_digits(folder: Path | None, record: RunRecord, seen: Seen) -> tuple[Labelled, Labelled, list[str]]:
    def read(split: Split) -> Labelled:
        images, labels = map(torch.tensor, load_digits(folder, split))
        if (size := _digit_size(images.shape[1:], record)) != images.shape[1:]:
            images = F.adaptive_avg_pool2d(images.float(), size).round().byte()
        return Labelled(images[:, None], labels.long())

    train = read("train")
    return train, _without_known(read("test"), train, seen, "MNIST"), list("0123456789")


def _by_class(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for file in image_files(folder):
        if file.parent == folder:
            raise InputError(f"{file} lies in no class's folder. Move it into one, or out of {folder}.")
        found.setdefault(file.relative_to(folder).parts[0], []).append(file)
    return found


def _read(files: dict[str, list[Path]], classes: list[str], spec: ObservationSpec, folder: Path) -> Labelled:
    labels = [classes.index(name) for name, paths in files.items() for _ in paths]
    require_fits_memory((len(labels), *spec.frame_shape), 1, folder)
    frames = np.array([read_as_frame(path, spec) for paths in files.values() for path in paths])
    return Labelled(torch.from_numpy(frames), torch.tensor(labels))


def read_classes(folder: Path, spec: ObservationSpec, seen: Seen) -> tuple[Labelled, Labelled, list[str]]:
    """Without a test folder, a fixed fifth of each class is the test set, as far as it has images that the run has not
    seen. Copies of an image stay together.
    """
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Give --images one with a folder of images for each class.")
    parts = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    if ("train" in parts) != ("test" in parts) and parts.keys() & {"val", "valid", "validation"}:
        raise InputError(f"{folder} needs both train/ and test/. Rename a folder, or give --images one of them.")
    given = "train" in parts and "test" in parts
    files = _by_class(parts["train"] if given else folder)
    classes = sorted(files)
    small = [name for name in classes if len(files[name]) < FEWEST_IMAGES_OF_A_CLASS]
    if small or len(classes) < 2:
        found = f"too few are in {', '.join(small)}" if small else f"it has {len(classes)}"
        raise InputError(f"{folder} needs two or more classes of {FEWEST_IMAGES_OF_A_CLASS} or more images; {found}.")
    train = _read(files, classes, spec, folder)
    if given:
        tests = _by_class(parts["test"])
        if not tests or tests.keys() - files.keys():
            raise InputError(f"{parts['test']} must hold images, in classes of {parts['train']}: {', '.join(classes)}.")
        return train, _without_known(_read(tests, classes, spec, folder), train, seen, folder), classes
    copies = train.images.flatten(1).unique(dim=0, return_inverse=True)[1]
    held, generator = torch.zeros(len(train), dtype=torch.bool), torch.Generator().manual_seed(0)
    known = copies[torch.from_numpy(seen.has_frames(train.images.numpy()))]
    for label in range(len(classes)):
        distinct = copies[train.labels == label].unique()
        count = min(max(1, round(TEST_SHARE * len(distinct))), len(distinct) - 1)
        shuffled = distinct[torch.randperm(len(distinct), generator=generator)]
        held |= torch.isin(copies, shuffled[~torch.isin(shuffled, known)][:count])
    if not held.any():
        raise InputError(
            f"The images of each class in {folder} are all alike, or known to the run, so none can be held out."
        )
    return train[~held], train[held], classes
