"""The ``train`` verb."""

import logging
from dataclasses import replace
from pathlib import Path

from cswm_data.buffer import Buffer
from cswm_data.files import LOCK, TEMPORARY, sole_writer
from cswm_data.schema import differences
from cswm_envs.errors import InputError
from cswm_rl.data.trajectories import Trajectories
from cswm_rl.training import run_folder
from cswm_rl.training.config import TrainConfig
from cswm_rl.training.hardware import pick_device
from cswm_rl.training.loop import run_loop
from cswm_rl.training.options import complete_options, only_buffer
from cswm_rl.training.planning import plan_run
from cswm_rl.training.presets import preset_name, preset_recipe, with_options
from cswm_rl.training.run_folder import CHECKPOINT, WEIGHTS, RunRecord
from cswm_rl.training.seen import Seen
from cswm_rl.training.sources import find_buffers, require_same_kind, require_unchanged, split_episodes
from cswm_rl.training.trainer import Trainer

log = logging.getLogger(__name__)


def _require_free(out: Path, overwrite: bool) -> None:
    if run_folder.is_run(out):
        if not overwrite:
            unfinished = "" if (out / WEIGHTS).exists() else " continue it with --resume,"
            raise InputError(f"{out} already holds a run. Choose another --out,{unfinished} or use --overwrite.")
    elif out.is_file() or any(path.name != LOCK and path.suffix != TEMPORARY for path in out.glob("*")):
        raise InputError(f"{out} exists and is not a run, so it is left alone. Choose another --out.")


def _require_same_options(stored: RunRecord, asked: RunRecord, out: Path) -> None:
    if changed := differences(stored, replace(stored, preset=asked.preset, recipe=asked.recipe)):
        raise InputError(f"Cannot resume {out} with other options: {'; '.join(changed)}. Leave those out.")


def train(config: TrainConfig) -> Path:
    """Trains a world model, and returns the run's folder."""
    config = complete_options(config)
    device = pick_device(config.device)
    out = config.out or Path("runs", (config.data[0] if config.data else only_buffer()).stem)
    stored = run_folder.read_record(out) if config.resume and run_folder.is_run(out) else None
    if stored and stored.imported:
        raise InputError(f"{out} was imported, and has no training to resume. Choose another --out.")
    if stored:
        config = replace(config, preset=config.preset or stored.preset)
        buffers = [Buffer(path) for path in config.data] or find_buffers(out, stored)
    else:
        _require_free(out, config.overwrite)
        buffers = [Buffer(path) for path in config.data or [only_buffer()]]
    for buffer in buffers[1:]:
        require_same_kind(buffer, buffers[0].info, buffers[0].path)
    recipe = with_options(stored.recipe if stored else preset_recipe(preset_name(config), buffers), config)
    data = Trajectories(buffers, recipe.stacking, config.memory_gb)
    record = plan_run(config, recipe, data, out)
    if stored:
        require_unchanged(buffers, stored, out)
        _require_same_options(stored, record, out)
        record = stored
    training, held_out = split_episodes(buffers, record.data)
    trainer = Trainer(record, data, training, device)

    with sole_writer(out, out):
        if not stored:
            _require_free(out, config.overwrite)  # Another process may have finished here meanwhile.
            run_folder.clear_run(out)
            run_folder.write_record(out, record)
        elif (out / WEIGHTS).exists():
            log.info("%s is already complete.", out)
            return out
        elif (out / CHECKPOINT).exists():
            trainer.restore(out / CHECKPOINT)
        Seen.of(data, training).write(out)
        log.info(
            "Training the %s preset on %s, with actions %s: %d episodes, and %d held out.",
            *(record.preset, device, record.recipe.action_mode, len(training), len(held_out)),
        )
        run_loop(trainer, record.recipe.steps or 0, data, held_out, out)
    log.info("Wrote %s. Score it with: cswm eval %s", out, out)
    return out
