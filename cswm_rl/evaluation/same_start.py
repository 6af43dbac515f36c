"""Ranking in pools that share one start and differ only in the actions taken, where appearance cannot help."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from cswm_data.collection.plan import Plan
from cswm_data.episode import BufferInfo
from cswm_rl.evaluation.fresh_play import FRESH_SEED, played
from cswm_rl.metrics.ranking import chance_scores, own_pool_ranks, rank_scores
from cswm_rl.models.world_model import WorldModel
from cswm_rl.runs.record import RunRecord
from cswm_rl.simulation.rollouts import Rollouts

BRANCHES = 10
ATARI_WARMUP = 60  # Random steps before the start, by which time the player can move.
MOST_WARMUP = 1000


def _branches(info: BufferInfo, lead: int, steps: int, starts: int) -> Plan:
    assert info.env
    env = replace(info.env, max_episode_steps=None, state_keys=())
    warmup = min(info.origin.get("warmup") or ATARI_WARMUP * env.atari, MOST_WARMUP)
    return Plan(env, info.observation, FRESH_SEED, None, starts * BRANCHES, warmup, lead, steps, BRANCHES)


def same_start_ranking(
    model: WorldModel, record: RunRecord, info: BufferInfo, starts: int, horizons: Sequence[int], top_k: Sequence[int]
) -> dict[str, dict[str, Any]]:
    with played(_branches(info, record.recipe.stack - 1, max(horizons), starts), info) as buffer:
        data = record.read([buffer])
    rollouts = Rollouts(model, data, np.arange(len(data.steps)), horizons)
    windows = np.argsort(rollouts.starts)
    pools = np.arange(len(windows))[:, None] // BRANCHES * BRANCHES + np.arange(BRANCHES)
    unmoved, scores = rollouts.slots.summaries(data.first_row), {}
    for horizon, predictions in rollouts.predictions.items():
        scored = np.flatnonzero((data.steps[pools] >= horizon).all(axis=1))
        if not len(scored):
            continue
        rows = data.first_row[pools[scored]] + horizon
        correct = rollouts.ids(rows) == rollouts.ids(data.first_row[scored, None] + horizon)
        ours, without = (
            rank_scores(
                own_pool_ranks(guesses[scored], rollouts.slots.summaries(rows), correct, torch.ones_like(correct)),
                top_k,
            )
            for guesses in (predictions[windows], unmoved)
        )
        chance = chance_scores(correct.sum(dim=1), torch.full((len(scored),), BRANCHES), top_k)
        scores[str(horizon)] = {
            **ours,
            "windows": len(scored),
            "pool": BRANCHES,
            "chance": chance,
            "no_transition": without,
        }
    return scores
