"""The ``transfer`` verb."""

from typing import Any

import torch

from cswm_data.schema import checked
from cswm_envs.errors import InputError
from cswm_envs.extras import extra_library
from cswm_rl.downstream.config import TransferConfig
from cswm_rl.downstream.fine_tuning import Classifier, fine_tune
from cswm_rl.downstream.labelled import as_observations, read_classes, read_digits
from cswm_rl.downstream.linear import linear_accuracy
from cswm_rl.models.calibration import CALIBRATION_ROWS, untrained_model
from cswm_rl.runs.run import Run
from cswm_rl.runtime.allocator import warm_allocator
from cswm_rl.runtime.crowding import making_way
from cswm_rl.runtime.hardware import pick_device

DIGIT_LABELS = 6000
FEWEST_STEPS, MOST_STEPS = 300, 1200


def transfer(config: TransferConfig) -> dict[str, Any]:
    """Test accuracies, as ``cswm transfer --json`` prints them."""
    config = checked(config)
    if config.digits and config.images:
        raise InputError("--digits and --images both name the labelled images. Give one of them.")
    extra_library("sklearn", "Transfer", "transfer")
    device, run = pick_device(config.device), Run(config.run)
    record, model = run.record, run.load_model(device)
    if model.spec.has_objects:
        raise InputError(f"{run} finds the objects of its own env, and cannot classify images. Use a keypoint run.")
    if config.with_transition and not model.transition:
        raise InputError(f"{config.run} is an encoder alone. Leave --with-transition out.")
    seen = run.seen
    if not config.images:
        seen.require_new_test_digits(config.run)
    train, test, classes = (
        read_classes(config.images, record.observation, seen)
        if config.images
        else read_digits(config.digits, record, seen)
    )
    labels = config.labels or (len(train) if config.images else min(DIGIT_LABELS, len(train)))
    linear_labels = config.linear_labels or len(train)
    for flag, count in (("--labels", labels), ("--linear-labels", linear_labels)):
        if not 2 * len(classes) <= count <= len(train):
            raise InputError(
                f"{flag} must be from {2 * len(classes)}, which is two for each class, to the {len(train)} training "
                f"images that there are, not {count}."
            )
    generator = torch.Generator().manual_seed(config.seed)
    train, test = train[train.balanced_order(generator)].to(device), test.to(device)
    sample = as_observations(train.images[: min(labels, CALIBRATION_ROWS)], model.spec.observation_shape, generator)
    untrained = untrained_model(model, config.seed, sample.cpu).to(device)
    steps = config.steps or min(max(labels, FEWEST_STEPS), MOST_STEPS)

    result: dict[str, Any] = {"labels": labels, "linear_labels": linear_labels, "test_images": len(test), "chosen": {}}
    with warm_allocator(), making_way():
        for tuned, frozen, start in (("finetune", "linear", model), ("scratch", "linear_untrained", untrained)):
            classifier = Classifier(start, len(classes), config.with_transition).to(device)
            classifier, choice = fine_tune(classifier, train[:labels], steps, config.seed, tuned)
            result[tuned] = int((classifier.logits(test.images).argmax(dim=1) == test.labels).sum()) / len(test)
            result[frozen] = linear_accuracy(start, train[:linear_labels], test, config.seed)
            result["chosen"][tuned] = {"steps": choice.steps, "learning_rate": choice.rate}
    return result | {"chance": int(test.labels.bincount().max()) / len(test), "classes": classes}
