"""A model's ranking scores by both rules, with their baselines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from cswm_rl.metrics.ranking import chance_scores, own_pool_ranks, pool_copies, rank_scores, reference_ranks
from cswm_rl.simulation.rollouts import Rollouts

BLOCK_WINDOWS = 2048

ByHorizon = dict[str, dict[str, Any]]


def _within_episode(rollouts: Rollouts, horizon: int, top_k: Sequence[int]) -> dict[str, Any]:
    """Finding the right step among the window's own states, its start included."""
    ranks, copies, sizes = [], [], []
    offsets, reaching = np.arange(rollouts.lengths.max() + 1), rollouts.reaching(horizon)
    for windows in np.array_split(reaching, range(BLOCK_WINDOWS, len(reaching), BLOCK_WINDOWS)):
        lengths = rollouts.lengths[windows, None]
        rows = rollouts.starts[windows, None] + np.minimum(offsets, lengths)
        present, ids = torch.from_numpy(offsets <= lengths), rollouts.ids(rows)
        correct = present & (ids == ids[:, horizon, None])
        ranks.append(
            own_pool_ranks(rollouts.predictions[horizon][windows], rollouts.slots.summaries(rows), correct, present)
        )
        copies.append(correct.sum(dim=1))
        sizes.append(present.sum(dim=1))
    return {
        "within_episode": rank_scores(torch.cat(ranks), top_k),
        "within_episode_chance": chance_scores(torch.cat(copies), torch.cat(sizes), top_k),
    }


def project_ranking(rollouts: Rollouts, pool: int, top_k: Sequence[int]) -> ByHorizon:
    unmoved = rollouts.slots.summaries(rollouts.starts)
    shuffled = None
    if rollouts.data.actions is not None and rollouts.horizons:
        shuffled = rollouts.predict(np.roll(rollouts.starts, len(rollouts.starts) // 2))
    scores = {}
    for horizon, predictions in rollouts.predictions.items():
        copies = pool_copies(rollouts.ids(rollouts.starts[rollouts.reaching(horizon)] + horizon), pool)
        size = min(pool, len(copies))
        scores[str(horizon)] = {
            **rank_scores(rollouts.ranks(predictions, horizon, pool), top_k),
            "windows": len(copies),
            "pool": size,
            "chance": chance_scores(copies, torch.full_like(copies, size), top_k),
            "no_transition": rank_scores(rollouts.ranks(unmoved, horizon, pool), top_k),
            "shuffled_actions": shuffled and rank_scores(rollouts.ranks(shuffled[horizon], horizon, pool), top_k),
            **_within_episode(rollouts, horizon, top_k),
        }
    return scores


def reference_ranking(rollouts: Rollouts, top_k: Sequence[int]) -> ByHorizon:
    firsts = np.isin(rollouts.starts, rollouts.data.first_row)
    scores = {}
    for horizon, predictions in rollouts.predictions.items():
        windows = np.flatnonzero(firsts & (rollouts.lengths >= horizon))
        starts = rollouts.starts[windows]
        states = rollouts.slots.summaries(starts + horizon)
        scores[str(horizon)] = {
            **rank_scores(reference_ranks(predictions[windows], states), top_k),
            "pool": len(windows),
            "chance": chance_scores(torch.tensor([1]), torch.tensor([len(windows)]), top_k),
            "no_transition": rank_scores(reference_ranks(rollouts.slots.summaries(starts), states), top_k),
        }
    return scores
