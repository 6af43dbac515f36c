"""The ``train`` verb."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from cswm_data.buffer import Buffer
from cswm_data.counts import counted
from cswm_data.files import is_empty, sole_writer
from cswm_data.schema import differences
from cswm_envs.errors import InputError
from cswm_rl.data.trajectories import Trajectories
from cswm_rl.training import run_folder
from cswm_rl.training.config import TrainConfig
from cswm_rl.training.hardware import pick_device
from cswm_rl.training.initial_weights import with_shape_of
from cswm_rl.training.launch import follows, from_leader, process_group
from cswm_rl.training.loop import follow_loop, run_loop
from cswm_rl.training.options import complete_options, only_buffer
from cswm_rl.training.planning import plan_run
from cswm_rl.training.presets import Recipe, preset_recipe, with_options
from cswm_rl.training.run_folder import CHECKPOINT, WEIGHTS, RunRecord
from cswm_rl.training.seen import Seen
from cswm_rl.training.sources import find_buffers, require_same_kind, require_unchanged, split_episodes
from cswm_rl.training.tensor_files import read_tensors
from cswm_rl.training.trainer import Trainer

log = logging.getLogger(__name__)


def require_free(out: Path, overwrite: bool) -> None:
    if run_folder.is_run(out):
        if not overwrite:
            unfinished = "" if (out / WEIGHTS).exists() else " continue it with --resume,"
            raise InputError(f"{out} already holds a run. Choose another --out,{unfinished} or use --overwrite.")
    elif not is_empty(out):
        raise InputError(f"{out} exists and is not a run, so it is left alone. Choose another --out.")


def require_same_run(stored: RunRecord, asked: RunRecord, data: Trajectories, out: Path) -> None:
    require_unchanged(data.buffers, stored, out)
    if changed := differences(stored, replace(stored, preset=asked.preset, recipe=asked.recipe, init=asked.init)):
        raise InputError(f"Cannot resume {out} with other options: {'; '.join(changed)}. Leave those out.")


def fit(
    trainer: Trainer, record: RunRecord, data: Trajectories, out: Path, finish: Callable[[], None] = lambda: None
) -> None:
    """Trains on from the folder's checkpoint, if it has one. ``finish`` runs just before the weights are written."""
    training, held_out = split_episodes(data.buffers, record.data)
    if (out / CHECKPOINT).exists():
        trainer.restore(read_tensors(out / CHECKPOINT))
    seen = Seen.of(data, training)
    (seen | Seen.read(record.init) if record.init else seen).write(out)
    if record.recipe.similarity:
        log.info("Learning from %d images on %s.", len(data.state_rows(training)), trainer.device)
    else:
        episodes = counted(len(training), "episode")
        log.info(
            "Training the %s preset on %s, with actions %s: %s, and %d held out.",
            *(record.preset, trainer.device, record.recipe.action_mode, episodes, len(held_out)),
        )
    from_leader((record, {name: tensor.cpu() for name, tensor in trainer.state().items()}))
    run_loop(trainer, data, held_out, out, finish)


def _recipe(config: TrainConfig, stored: RunRecord | None, buffers: list[Buffer], out: Path) -> Recipe:
    if stored:
        return with_options(stored.recipe, config)
    recipe = preset_recipe(config, buffers)
    if config.init:
        if config.init.resolve() == out.resolve():
            raise InputError(f"{out} cannot be both --init and the new run. Choose another --out.")
        recipe = with_shape_of(run_folder.read_record(config.init), recipe)
    return with_options(recipe, config)


def _lead(config: TrainConfig, out: Path, device: torch.device) -> None:
    stored = run_folder.read_record(out) if config.resume and run_folder.is_run(out) else None
    if stored and (stored.imported or stored.recipe.similarity):
        raise InputError(f"{out} was not written by cswm-train, which cannot resume it. Choose another --out.")
    if stored:
        config = replace(config, preset=config.preset or stored.preset, init=config.init or stored.init)
        buffers = [Buffer(path) for path in config.data] or find_buffers(out, stored)
    else:
        require_free(out, config.overwrite)
        buffers = [Buffer(path) for path in config.data or [only_buffer()]]
    for buffer in buffers[1:]:
        require_same_kind(buffer, buffers[0].info, buffers[0].path)
    recipe = _recipe(config, stored, buffers, out)
    data = Trajectories(buffers, recipe.stacking, config.memory_gb)
    record = plan_run(config, recipe, data, out)
    if stored:
        require_same_run(stored, record, data, out)
        record = stored
        if (out / WEIGHTS).exists():
            log.info("%s is already complete.", out)
            from_leader(None)
            return
    trainer = Trainer(record, data, split_episodes(buffers, record.data)[0], device)
    with sole_writer(out, out):
        if not stored:
            require_free(out, config.overwrite)  # Another process may have finished here meanwhile.
            run_folder.clear_run(out)
            run_folder.write_record(out, record)
        fit(trainer, record, data, out)
    log.info("Wrote %s. Score it with: cswm eval %s", out, out)


def _follow(config: TrainConfig, out: Path, device: torch.device) -> None:
    if orders := from_leader():
        record, state = orders
        buffers = [Buffer(path) for path in config.data] or find_buffers(out, record)
        data = Trajectories(buffers, record.recipe.stacking, config.memory_gb)
        require_unchanged(buffers, record, out)
        trainer = Trainer(record, data, split_episodes(buffers, record.data)[0], device)
        trainer.restore(state)
        follow_loop(trainer)


def train(config: TrainConfig) -> Path:
    """Trains a world model, and returns the run's folder."""
    config = complete_options(config)
    device = pick_device(config.device)
    out = config.out or Path("runs", (config.data[0] if config.data else only_buffer()).stem)
    with process_group(device) as own_device:
        (_follow if follows() else _lead)(config, out, own_device)
    return out
