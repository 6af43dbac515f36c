"""The ``similarity`` verb."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from cswm_data.buffer import Buffer
from cswm_data.files import TEMPORARY, replacing
from cswm_data.output import FolderOutput
from cswm_data.schema import checked
from cswm_envs.errors import InputError
from cswm_envs.extras import extra_library
from cswm_envs.mnist import load_digits
from cswm_envs.spec import StackSpec
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.objectives.objective import ENCODER_ALONE
from cswm_rl.parts.building import all_options
from cswm_rl.parts.finding import with_names
from cswm_rl.runs.holding_out import hold_out, split_episodes
from cswm_rl.runs.recipe import Recipe
from cswm_rl.runs.record import CLASSES, IMAGES, NAMES, RUN, WEIGHTS, RunRecord, write_record
from cswm_rl.runs.run import Run
from cswm_rl.runs.seen import Seen
from cswm_rl.runs.sources import require_unchanged
from cswm_rl.runs.tensor_files import write_tensors
from cswm_rl.runtime.crowding import making_way
from cswm_rl.runtime.hardware import pick_device
from cswm_rl.similarity.config import SimilarityConfig
from cswm_rl.similarity.features import STARTS, Vectors, embeddings, starting_features
from cswm_rl.similarity.objective import SimilarityObjective
from cswm_rl.similarity.scores import digit_scores, position_scores
from cswm_rl.similarity.sources import is_video, write_images
from cswm_rl.training.new_run import new_record
from cswm_rl.training.presets import PRESETS
from cswm_rl.training.train import fit, require_same_run, saved_state
from cswm_rl.training.trainer import Trainer

BATCH, LEARNING_RATE = 128, 4e-3
FOR_SCENES: dict[str, Any] = {"encoder": "keypoint", "start": "layout", "classes": 128}
FOR_SEPARATE_IMAGES: dict[str, Any] = {"encoder": "looks", "start": "hog", "classes": 32}


def _source(config: SimilarityConfig) -> Path:
    source = config.data or config.digits
    if not source or (config.data and config.digits):
        raise InputError("Give either --data, with a buffer, a video or a folder of images, or --digits.")
    if not source.exists():
        raise InputError(f"There is no {source}.")
    if source.is_file() and not (h5py.is_hdf5(source) or is_video(source)):
        raise InputError(f"{source} is not a buffer or a video. Convert it with cswm import, or give a folder.")
    if config.size and (config.digits or h5py.is_hdf5(source)):
        raise InputError("--size is for videos and folders of images. Leave it out.")
    if config.digits:
        load_digits(config.digits, "test")  # So that a missing file is named before the training.
    return source


def _first_features(start: str, data: Trajectories, device: torch.device) -> tuple[Callable[[Index], Vectors], Seen]:
    """With what they were learned from."""
    if start in STARTS:
        return partial(starting_features, start, data), Seen()
    if not Path(start).is_dir():
        raise InputError(f"--start must be {', '.join(STARTS)} or a run's folder, not {start}.")
    run, (buffer,) = Run(start), data.buffers
    theirs, wanted = data, run.record.observation
    if wanted.frame_shape != data.frames.shape[1:]:
        if not buffer.info.can_show(wanted):
            raise InputError(
                f"{start} takes frames of {wanted.frame_shape}, and these are {data.frames.shape[1:]}. Use --start hog."
            )
        theirs = Trajectories([buffer], StackSpec(1), observation=wanted)
    seen = run.seen | Seen.of(data, np.flatnonzero(run.seen.has_episodes(theirs)))
    return partial(embeddings, run.load_model(device), theirs), seen
    if not Path(start).is_dir():
        raise InputError(f"--start must be {', '.join(STARTS)} or a run's folder, not {start}.")
    if (shape := (run := Run(start)).record.observation.frame_shape) != data.frames.shape[1:]:
        raise InputError(f"{start} takes frames of {shape}, and these are {data.frames.shape[1:]}. Use --start hog.")
    return partial(embeddings, run.load_model(device), data)


def _recipe(config: SimilarityConfig, images: int) -> Recipe:
    encoder = str(config.encoder)
    return replace(
        PRESETS["keypoint"],
        **ENCODER_ALONE,
        encoder=encoder,
        encoder_options=all_options("encoder", encoder, config.encoder_options),
        objective="similarity",
        stack=1,
        window=0,
        batch_size=min(BATCH, images),
        learning_rate=LEARNING_RATE,
        steps=config.steps,
        seed=config.seed,
        augment=("warp",) if encoder == "looks" else (),
        augment_per="frame",
        similarity={"start": config.start, "loss": config.loss, "rounds": config.rounds, "classes": config.classes},
    )


def _plan(config: SimilarityConfig, data: Trajectories, out: Path, ancestor: Run | None, seen: Seen) -> RunRecord:
    sources = hold_out(data, PRESETS["default"].holdout, seen, out)
    recipe = _recipe(config, len(data.state_rows(split_episodes(data.buffers, sources)[0])))
    record = new_record("default", recipe, data, sources, ancestor)
    versions = {library: version(library) for library in ("scikit-learn", "scikit-image")}
    return replace(record, versions=record.versions | versions)


def _learn(config: SimilarityConfig, source: Path, output: FolderOutput, device: torch.device) -> Trajectories:
    out, ancestor = (
        output.path,
        None if config.start in STARTS or not Path(str(config.start)).is_dir() else Run(str(config.start)),
    )
    stored = Run(output.earlier).record if output.earlier else None
    with output.writing() as folder, ExitStack() as tidying:
        images = folder / f"{IMAGES}{TEMPORARY}"
        tidying.callback(images.unlink, missing_ok=True)
        names = None if h5py.is_hdf5(source) else write_images(config, images)
        buffer = Buffer(images if names else source)
        data = Trajectories([buffer], StackSpec(1), observation=buffer.info.small_observation)
        first_features, seen = _first_features(str(config.start), data, device)
        if ancestor and config.digits:
            ancestor.seen.require_new_test_digits(ancestor)
        record = _plan(config, data, out, ancestor, seen)
        if names:
            own = replace(record.data[0], path=(out / IMAGES).resolve(), from_run=Path(IMAGES))
            record = replace(record, data=[own])
        if stored:
            require_unchanged(data.buffers, stored, out)
            options = all_options("encoder", stored.recipe.encoder, stored.recipe.encoder_options)
            require_same_run(replace(stored, recipe=replace(stored.recipe, encoder_options=options)), record, out)
            record = stored
        else:
            write_record(folder, record)
        if names:
            images.replace(folder / IMAGES)
            with replacing(folder / NAMES) as temporary:
                temporary.write_text(json.dumps(names), encoding="utf-8")
        if not (folder / WEIGHTS).exists():
            objective = partial(SimilarityObjective, config=config, starting_features=first_features)
            training, _ = split_episodes(data.buffers, record.data)
            trainer = Trainer(record, data, training, device, objective, saved_state(folder))

            def write_classes() -> None:
                assert isinstance(trainer.objective, SimilarityObjective)
                found = vars(trainer.objective.classes())
                write_tensors(folder / CLASSES, {name: torch.from_numpy(array) for name, array in found.items()})

            fit(trainer, record, data, folder, ancestor.path if ancestor else None, write_classes)
    return data


def learn_similarity(config: SimilarityConfig) -> dict[str, Any]:
    """Trains an encoder, and returns what ``cswm similarity --json`` prints."""
    for library in ("sklearn", "skimage"):
        extra_library(library, "Learning similarity", "similarity")
    config = checked(with_names(config))
    source, device = _source(config), pick_device(config.device)
    usual = FOR_SCENES if source.is_file() else FOR_SEPARATE_IMAGES
    config = replace(config, **{name: getattr(config, name) or value for name, value in usual.items()})
    out = config.out or Path("runs", f"{source.resolve().stem if config.data else 'mnist'}-similarity")
    output = FolderOutput(out, RUN, config.overwrite, config.resume, [source, Path(str(config.start), WEIGHTS)])
    with making_way():
        data = _learn(config, source, output, device)
        model, seen = (run := Run(out)).load_model(device), run.seen
        if config.digits:
            return {"run": str(out)} | digit_scores(model, config.digits, seen, config.loss)
        training, held_out = map(data.state_rows, split_episodes(data.buffers, run.record.data))
        return {"run": str(out)} | position_scores(model, data, training, held_out, seen, config.loss)
