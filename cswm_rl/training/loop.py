"""The one training loop, with its progress bar, logs and checkpoints."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from cswm_envs.errors import CswmError
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.metrics.collapse import collapse_measures
from cswm_rl.metrics.ranking import rank_scores
from cswm_rl.models.world_model import WorldModel
from cswm_rl.runs.record import CHECKPOINT, EVENTS, WEIGHTS
from cswm_rl.runs.slot_pictures import slot_pictures, tiled
from cswm_rl.runs.tensor_files import write_tensors
from cswm_rl.runtime.allocator import warm_allocator
from cswm_rl.simulation.rollouts import Rollouts
from cswm_rl.training.events import EventFile
from cswm_rl.training.trainer import Trainer

LOG_STEPS = 25
CHECKPOINT_SECONDS = 20.0
SCORINGS = 5
FEWEST_STEPS_BETWEEN_SCORINGS = 200
PICTURED_FRAMES = 4
SCORED_STEPS = 5000  # Scoring during training stays quick however much is held out.


def _not_finite(what: str, step: int) -> CswmError:
    return CswmError(
        f"Training stopped: {what} not finite by step {step}. "
        "Train again with a lower --learning-rate, or with --precision float32."
    )


def _mean_losses(recent: list[dict[str, Tensor]], step: int) -> dict[str, float]:
    means = {f"loss/{name}": torch.stack([terms[name] for terms in recent]).mean().item() for name in recent[0]}
    if not np.isfinite(means["loss/total"]):
        raise _not_finite("the loss was", step)
    return means


def _held_out_scores(model: WorldModel, data: Trajectories, episodes: Index) -> dict[str, float]:
    if not len(episodes):
        return {}
    rollouts = Rollouts(model, data, episodes[data.steps[episodes].cumsum() - data.steps[episodes] < SCORED_STEPS])
    scores = {
        f"collapse/{name}": value
        for name, value in collapse_measures(rollouts.slots.summaries(rollouts.starts)).items()
    }
    for horizon, predictions in rollouts.predictions.items():
        ranked = rank_scores(rollouts.ranks(predictions, horizon), [1])
        scores |= {f"held_out/{name}_after_{horizon}": value for name, value in ranked.items()}
    return scores


def _finite_model(trainer: Trainer) -> WorldModel:
    model = trainer.finished_model()
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise _not_finite("the weights were", trainer.step)
    return model


def _pictured_rows(data: Trajectories, held_out: Index) -> Index:
    rows = data.state_rows(held_out if len(held_out) else np.arange(1))
    return rows[np.linspace(0, len(rows) - 1, PICTURED_FRAMES + 2, dtype=int)[1:-1]]


def follow_loop(trainer: Trainer) -> None:
    with warm_allocator():
        while trainer.step < trainer.steps:
            trainer.update()


def run_loop(trainer: Trainer, data: Trajectories, held_out: Index, folder: Path, finish: Callable[[], None]) -> None:
    steps, pictured = trainer.steps, _pictured_rows(data, held_out)
    scoring_steps = max(steps // SCORINGS, FEWEST_STEPS_BETWEEN_SCORINGS)
    recent: list[dict[str, Tensor]] = []
    shown: dict[str, str] = {}
    events, saved_at = EventFile(folder / EVENTS, trainer.step + 1), time.monotonic()
    with (
        warm_allocator(),
        tqdm(total=steps, initial=trainer.step, desc="Training", unit="step", mininterval=1, smoothing=0.05) as bar,
    ):
        while trainer.step < steps:
            recent.append(trainer.update())
            bar.update()
            step, last = trainer.step, trainer.step == steps
            saving = time.monotonic() - saved_at > CHECKPOINT_SECONDS
            scoring = last or step % scoring_steps == 0
            if not (saving or scoring or step % LOG_STEPS == 0):
                continue
            values = _mean_losses(recent, step)
            recent.clear()
            if scoring:
                model = _finite_model(trainer)
                values |= _held_out_scores(model, data, held_out)
                events.add_picture("slots", tiled(slot_pictures(model, data, pictured)), step)
            events.add_scalars(values, step)
            for tag, value in values.items():
                if tag.startswith("held_out/hits"):
                    shown["held-out H@1"] = f"{value:.1%}"
            bar.set_postfix({"loss": f"{values['loss/total']:.3f}"} | shown, refresh=False)
            if last:
                finish()
                write_tensors(folder / WEIGHTS, model.state_dict())
            elif saving:
                write_tensors(folder / CHECKPOINT, trainer.state())
                saved_at = time.monotonic()
    (folder / CHECKPOINT).unlink(missing_ok=True)
