"""The ``eval`` verb."""

import logging
from typing import Any

import numpy as np

from cswm_data.buffer import Buffer
from cswm_data.counts import counted
from cswm_data.schema import checked
from cswm_envs.errors import InputError
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.evaluation.config import EvalConfig
from cswm_rl.evaluation.fresh_play import can_play
from cswm_rl.evaluation.probing import probe_scores
from cswm_rl.evaluation.ranking import project_ranking, reference_ranking
from cswm_rl.evaluation.same_start import same_start_ranking
from cswm_rl.metrics.collapse import collapse_measures
from cswm_rl.training.hardware import pick_device
from cswm_rl.training.holding_out import scorable, split_episodes
from cswm_rl.training.rollouts import Rollouts
from cswm_rl.training.run_folder import RunRecord, load, read_record
from cswm_rl.training.seen import Seen
from cswm_rl.training.sources import find_buffers, require_same_kind, require_unchanged

log = logging.getLogger(__name__)


def _unseen_episodes(config: EvalConfig, record: RunRecord, data: Trajectories, seen: Seen) -> Index:
    if not config.data:
        require_unchanged(data.buffers, record, config.run)
    sources = {source.digest: source for source in record.data}
    episodes = np.arange(len(data.steps))
    if data.buffers[0].digest in sources:
        _, episodes = split_episodes(data.buffers, [sources[buffer.digest] for buffer in data.buffers])
    episodes = scorable(data, episodes, seen)
    if not len(episodes):
        raise InputError(
            f"{config.run} was trained on every episode of {data.buffers[0].path}. "
            "Collect another buffer with a new seed. Give that as --data."
        )
    if config.data and (left_out := len(data.steps) - len(episodes)):
        log.info(
            "Leaving out the %s of %s that %s was trained on.", counted(left_out, "episode"), config.data, config.run
        )
    return episodes


def evaluate(config: EvalConfig) -> dict[str, Any]:
    """A run's scores, as ``cswm eval --json`` prints them."""
    config = checked(config)
    record, model = read_record(config.run), load(config.run, pick_device(config.device))
    buffers = [Buffer(config.data)] if config.data else find_buffers(config.run, record)
    require_same_kind(buffers[0], record, config.run)
    data, seen = Trajectories(buffers, record.recipe.stacking, config.memory_gb), Seen.read(config.run)
    episodes = _unseen_episodes(config, record, data, seen)
    rollouts = Rollouts(model, data, episodes, config.horizons)
    if model.transition and (missing := sorted(set(config.horizons) - set(rollouts.horizons))):
        log.info("No episode is long enough to score at %s steps.", ", ".join(map(str, missing)))
    top_k = sorted({1, *config.top_k})
    same_start, info = {}, buffers[0].info
    if config.same_starts and rollouts.horizons and can_play(info):
        same_start = same_start_ranking(model, record.recipe, info, config.same_starts, rollouts.horizons, top_k)
    not_applicable = {} if model.transition else {"ranking": "this model's objective trains no transition"}
    if config.same_starts not in (0, EvalConfig.same_starts) and not can_play(info):
        raise InputError(
            "--same-starts plays Atari and the built-in envs that have actions, and no other. Leave it out."
        )
    familiar = np.isin(data.observation_ids[rollouts.starts], seen.observations)
    return {
        "run": str(config.run),
        "data": [str(buffer.path) for buffer in buffers],
        "episodes": len(episodes),
        "starts_seen_in_training": float(familiar.mean()) if seen.is_complete else None,
        "ranking": project_ranking(rollouts, config.pool, top_k),
        "reference_ranking": reference_ranking(rollouts, top_k),
        "same_start": same_start,
        "not_applicable": not_applicable,
        **probe_scores(model, record.recipe, data, episodes, 0 if config.data else config.probe_steps),
        "collapse": collapse_measures(rollouts.slots[rollouts.starts]),
    }
