"""The ``similarity`` verb."""

import json
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from cswm_data.buffer import Buffer
from cswm_data.files import TEMPORARY, replacing, require_resume_or_overwrite, sole_writer
from cswm_data.schema import checked
from cswm_envs.errors import InputError
from cswm_envs.mnist import load_digits
from cswm_rl.data.split import held_out_episodes
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.similarity.config import SimilarityConfig
from cswm_rl.similarity.features import STARTS, Vectors, embeddings, starting_features
from cswm_rl.similarity.objective import SimilarityObjective
from cswm_rl.similarity.scores import digit_scores, position_scores
from cswm_rl.similarity.sources import is_video, write_images
from cswm_rl.training import run_folder
from cswm_rl.training.hardware import pick_device
from cswm_rl.training.presets import ENCODER_ALONE, PRESETS, Recipe
from cswm_rl.training.run_folder import CLASSES, IMAGES, NAMES, WEIGHTS, DataSource, RunRecord
from cswm_rl.training.sources import split_episodes
from cswm_rl.training.tensor_files import write_tensors
from cswm_rl.training.train import fit, require_free, require_same_run
from cswm_rl.training.trainer import Trainer

BATCH, LEARNING_RATE = 128, 4e-3
FOR_SCENES: dict[str, Any] = {"encoder": "keypoint", "start": "layout", "classes": 128}
FOR_SEPARATE_IMAGES: dict[str, Any] = {"encoder": "looks", "start": "hog", "classes": 32}


def _source(config: SimilarityConfig) -> Path:
    require_resume_or_overwrite(config.resume, config.overwrite)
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


def _first_features(start: str, data: Trajectories, device: torch.device) -> Callable[[Index], Vectors]:
    if start in STARTS:
        return partial(starting_features, start, data)
    if not Path(start).is_dir():
        raise InputError(f"--start must be {', '.join(STARTS)} or a run's folder, not {start}.")
    if (shape := run_folder.read_record(start).observation.frame_shape) != data.frames.shape[1:]:
        raise InputError(f"{start} takes frames of {shape}, and these are {data.frames.shape[1:]}. Use --start hog.")
    return partial(embeddings, run_folder.load(start, device), data)


def _recipe(config: SimilarityConfig, images: int) -> Recipe:
    encoder = config.encoder or "looks"
    return replace(
        PRESETS["default"],
        **ENCODER_ALONE,
        encoder=encoder,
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


def _plan(config: SimilarityConfig, buffer: Buffer, out: Path) -> tuple[RunRecord, Trajectories]:
    default = replace(PRESETS["default"], stack=1)
    data = Trajectories([buffer], default.stacking)
    sources = [DataSource.of(buffer, out, held_out_episodes(np.diff(buffer.step_offsets), default.holdout))]
    recipe = _recipe(config, len(data.state_rows(split_episodes([buffer], sources)[0])))
    versions = {library: version(library) for library in ("cswm-rl", "torch", "numpy", "scikit-learn", "scikit-image")}
    info = buffer.info
    return RunRecord(
        run_folder.FORMAT_VERSION, "default", recipe, info.observation, info.actions, info.env, sources, versions
    ), data


def learn_similarity(config: SimilarityConfig) -> dict[str, Any]:
    """Trains an encoder, and returns what ``cswm similarity --json`` prints."""
    config = checked(config)
    source, device = _source(config), pick_device(config.device)
    usual = FOR_SCENES if source.is_file() else FOR_SEPARATE_IMAGES
    config = replace(config, **{name: getattr(config, name) or value for name, value in usual.items()})
    out = config.out or Path("runs", f"{source.resolve().stem if config.data else 'mnist'}-similarity")
    stored = run_folder.read_record(out) if config.resume and run_folder.is_run(out) else None
    if not stored:
        require_free(out, config.overwrite)
    with sole_writer(out, out):
        names = None if h5py.is_hdf5(source) else write_images(config, out / f"{IMAGES}{TEMPORARY}")
        buffer = Buffer(out / f"{IMAGES}{TEMPORARY}" if names else source)
        record, data = _plan(config, buffer, out)
        first_features = _first_features(str(config.start), data, device)
        if names:
            record = replace(
                record, data=[replace(record.data[0], path=(out / IMAGES).resolve(), from_run=Path(IMAGES))]
            )
        if stored:
            require_same_run(stored, record, data, out)
        else:
            run_folder.clear_run(out)
            run_folder.write_record(out, record)
        if names:
            shutil.move(buffer.path, out / IMAGES)
            data.buffers = [Buffer(out / IMAGES)]
            with replacing(out / NAMES) as temporary:
                temporary.write_text(json.dumps(names), encoding="utf-8")
        training, held_out = split_episodes(data.buffers, record.data)
        if not (out / WEIGHTS).exists():
            objective = partial(SimilarityObjective, config=config, starting_features=first_features)
            trainer = Trainer(record, data, training, device, objective)

            def write_classes() -> None:
                assert isinstance(trainer.objective, SimilarityObjective)
                found = vars(trainer.objective.classes())
                write_tensors(out / CLASSES, {name: torch.from_numpy(array) for name, array in found.items()})

            fit(trainer, record, data, out, write_classes)
    model = run_folder.load(out, device)
    if config.digits:
        return {"run": str(out)} | digit_scores(model, config.digits, config.loss)
    return {"run": str(out)} | position_scores(
        model, data, data.state_rows(training), data.state_rows(held_out), config.loss
    )
