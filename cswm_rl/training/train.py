"""The ``train`` verb."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from cswm_data.buffer import Buffer
from cswm_data.counts import counted
from cswm_data.output import FolderOutput
from cswm_data.schema import differences
from cswm_envs.errors import InputError
from cswm_envs.spec import ObservationSpec
from cswm_rl.data.trajectories import DEFAULT_MEMORY_GB, Trajectories
from cswm_rl.runs.holding_out import split_episodes
from cswm_rl.runs.recipe import Recipe
from cswm_rl.runs.record import CHECKPOINT, RUN, SEEN, WEIGHTS, RunRecord, write_record
from cswm_rl.runs.run import Run
from cswm_rl.runs.seen import Seen
from cswm_rl.runs.sources import find_buffers, require_same_kind, require_unchanged
from cswm_rl.runs.tensor_files import read_tensors
from cswm_rl.runtime.crowding import making_way
from cswm_rl.runtime.hardware import pick_device
from cswm_rl.runtime.launch import follows, from_leader, process_group
from cswm_rl.training.choosing import fitting_preset
from cswm_rl.training.config import TrainConfig
from cswm_rl.training.initial_weights import with_shape_of
from cswm_rl.training.loop import follow_loop, run_loop
from cswm_rl.training.new_run import fit_recipe, plan_run
from cswm_rl.training.options import complete_options, only_buffer
from cswm_rl.training.presets import with_options
from cswm_rl.training.trainer import Trainer

log = logging.getLogger(__name__)


def require_same_run(stored: RunRecord, asked: RunRecord, out: Path) -> None:
    if changed := differences(stored, replace(stored, preset=asked.preset, recipe=asked.recipe, init=asked.init)):
        raise InputError(f"Cannot resume {out} with other options: {'; '.join(changed)}. Leave those out.")


def saved_state(folder: Path) -> dict[str, torch.Tensor] | None:
    return read_tensors(folder / CHECKPOINT) if (folder / CHECKPOINT).exists() else None


def fit(
    trainer: Trainer,
    record: RunRecord,
    data: Trajectories,
    out: Path,
    ancestor: Path | None,
    finish: Callable[[], None] = lambda: None,
) -> None:
    """``finish`` runs just before the weights are written."""
    training, held_out = split_episodes(data.buffers, record.data)
    if not (trainer.step and (out / SEEN).exists()):
        (Seen.of(data, training) | (Run(ancestor).seen if ancestor else Seen())).write(out)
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


def _fitting(
    config: TrainConfig, stored: RunRecord | None, buffers: list[Buffer]
) -> tuple[str, Recipe, ObservationSpec]:
    if stored:
        preset = stored.preset if config.preset in (None, "default") and stored.preset == "keypoint" else config.preset
        return preset or stored.preset, with_options(stored.recipe, config), stored.observation
    preset, recipe, observation = fitting_preset(config, buffers)
    if config.init:
        recipe = with_shape_of(Run(config.init).record, recipe)
    return preset, with_options(recipe, config), observation


def _lead(config: TrainConfig, out: Path, device: torch.device) -> None:
    inputs = [*config.data, *([config.init / WEIGHTS] if config.init else [])]
    output = FolderOutput(out, RUN, config.overwrite, config.resume, inputs)
    earlier = Run(output.earlier) if output.earlier else None
    stored = earlier.record if earlier else None
    if stored and (stored.imported or stored.recipe.similarity):
        raise InputError(f"{out} was not written by cswm-train, which cannot resume it. Choose another --out.")
    if earlier and stored:
        earlier.note_changed_parts()
        config = replace(config, init=config.init or stored.init)
        buffers = [Buffer(path) for path in config.data] or find_buffers(out, stored)
    elif config.resume and config.out and not config.data:
        raise InputError(f"{out} holds no run, so there is none to resume. Check --out, or give --data to start one.")
    else:
        buffers = [Buffer(path) for path in config.data or [only_buffer()]]
    for buffer in buffers[1:]:
        require_same_kind(
            buffer, replace(buffers[0].info, observation=buffers[0].info.small_observation), buffers[0].path
        )
    preset, recipe, observation = _fitting(config, stored, buffers)
    for buffer in buffers if stored or config.init else ():
        require_same_kind(buffer, replace(buffer.info, observation=observation), out if stored else str(config.init))
    data = Trajectories(buffers, recipe.stacking, config.memory_gb or DEFAULT_MEMORY_GB, observation)
    if stored:
        require_unchanged(buffers, stored, out)
    record = stored or plan_run(config, preset, recipe, data, out)
    training, _ = split_episodes(buffers, record.data)
    if stored:
        asked = fit_recipe(recipe, config, data, training)
        init = config.init and config.init.resolve()
        spelled_out = replace(stored, recipe=with_options(stored.recipe, TrainConfig()))
        require_same_run(spelled_out, replace(stored, preset=preset, recipe=asked, init=init), out)
    with output.writing() as folder:
        if (folder / WEIGHTS).exists():
            log.info("%s is already complete.", out)
            from_leader(None)
            return
        trainer = Trainer(record, data, training, device, state=saved_state(folder))
        if not stored:
            write_record(folder, record)
        fit(trainer, record, data, folder, record.init)
    log.info("Wrote %s. Score it with: cswm eval %s", out, out)


def _follow(config: TrainConfig, out: Path, device: torch.device) -> None:
    if orders := from_leader():
        record, state = orders
        buffers = [Buffer(path) for path in config.data] or find_buffers(out, record)
        data = record.read(buffers, config.memory_gb or DEFAULT_MEMORY_GB)
        require_unchanged(buffers, record, out)
        follow_loop(Trainer(record, data, split_episodes(buffers, record.data)[0], device, state=state))


def train(config: TrainConfig) -> Path:
    """Trains a world model, and returns the run's folder."""
    config = complete_options(config)
    device = pick_device(config.device or "auto")
    out = config.out or Path("runs", (config.data[0] if config.data else only_buffer()).stem)
    with process_group(device) as own_device, making_way():
        (_follow if follows() else _lead)(config, out, own_device)
    return out
