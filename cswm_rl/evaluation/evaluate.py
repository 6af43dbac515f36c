"""Scoring a run."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from cswm_data.buffer import Buffer
from cswm_data.counts import counted
from cswm_envs.errors import InputError
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.evaluation.config import EvalConfig
from cswm_rl.evaluation.fresh_play import can_play
from cswm_rl.evaluation.objects import object_scores
from cswm_rl.evaluation.probing import probe_scores
from cswm_rl.evaluation.ranking import project_ranking, reference_ranking
from cswm_rl.evaluation.same_start import same_start_ranking
from cswm_rl.metrics.collapse import collapse_measures
from cswm_rl.runs.holding_out import scorable
from cswm_rl.runs.run import Run
from cswm_rl.runs.sources import require_same_kind
from cswm_rl.runtime.hardware import pick_device
from cswm_rl.simulation.rollouts import Rollouts

log = logging.getLogger(__name__)


def _scored_data(run: Run, path: Path | None, memory_gb: float) -> tuple[Trajectories, Index]:
    if path:
        require_same_kind(buffer := Buffer(path), run.record, run.path)
        data = run.record.read([buffer], memory_gb)
        own = (source.held_out for source in run.record.data if source.digest == buffer.digest)
        episodes = scorable(data, np.array(next(own, range(len(buffer))), int), run.seen)
    else:
        data, episodes = run.data, run.held_out
    if not len(episodes):
        raise InputError(
            f"{run} was trained on every episode of {data.buffers[0].path}. "
            "Collect another buffer with a new seed. Give that as --data."
        )
    if path and (left_out := len(data.steps) - len(episodes)):
        log.info("Leaving out the %s of %s that %s was trained on.", counted(left_out, "episode"), path, run)
    return data, episodes


def evaluate_run(run: Run, config: EvalConfig) -> dict[str, Any]:
    """A run's scores, as ``cswm eval --json`` prints them."""
    record, model, seen = run.record, run.load_model(pick_device(config.device)), run.seen
    data, episodes = _scored_data(run, config.data, config.memory_gb)
    buffers = data.buffers
    rollouts = Rollouts(model, data, episodes, config.horizons)
    if model.transition and (missing := sorted(set(config.horizons) - set(rollouts.horizons))):
        log.info("No episode is long enough to score at %s steps.", ", ".join(map(str, missing)))
    top_k = sorted({1, *config.top_k})
    same_start, info = {}, buffers[0].info
    if config.same_starts and rollouts.horizons and can_play(info):
        same_start = same_start_ranking(model, record, info, config.same_starts, rollouts.horizons, top_k)
    not_applicable = {} if model.transition else {"ranking": "this model's objective trains no transition"}
    if config.same_starts not in (0, EvalConfig.same_starts) and not can_play(info):
        raise InputError(
            "--same-starts plays Atari and the built-in envs that have actions, and no other. Leave it out."
        )
    familiar = np.isin(data.observation_ids[rollouts.starts], seen.observations)
    return {
        "run": str(config.run),
        "data": [str(buffer.path) for buffer in buffers],
        "changed_parts": run.changed_parts,
        "episodes": len(episodes),
        "starts_seen_in_training": float(familiar.mean()) if seen.is_complete else None,
        "ranking": project_ranking(rollouts, config.pool, top_k),
        "reference_ranking": reference_ranking(rollouts, top_k),
        "same_start": same_start,
        "objects": object_scores(rollouts),
        "not_applicable": not_applicable,
        **probe_scores(model, record, data, episodes, 0 if config.data else config.probe_steps),
        "collapse": collapse_measures(rollouts.slots.summaries(rollouts.starts)),
    }
