"""Ranking in pools that share one start and differ only in the actions taken, where appearance cannot help."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import loky
import numpy as np
import torch

from cswm_data.buffer import Buffer
from cswm_data.episode import BufferInfo
from cswm_data.plan import Plan
from cswm_data.rollout import Player
from cswm_data.workers import play_plan
from cswm_data.writer import write_buffer
from cswm_envs.registration import OWN_ENVS
from cswm_rl.data.trajectories import Trajectories
from cswm_rl.metrics.ranking import chance_scores, own_pool_ranks, rank_scores
from cswm_rl.models.world_model import WorldModel
from cswm_rl.training.presets import Recipe
from cswm_rl.training.rollouts import Rollouts

BRANCHES = 10
ATARI_WARMUP = 60  # Random steps before the start, by which time the player can move.
SEED = 2**32  # Past any that a buffer can have.


def can_branch(info: BufferInfo) -> bool:
    """Only envs that ship with the package are played, so that scoring never runs a user's code."""
    return bool(info.env and (info.env.atari or info.env.id in OWN_ENVS) and info.actions.kind != "none")


def _play(info: BufferInfo, lead: int, steps: int, starts: int, folder: Path) -> Buffer:
    assert info.env
    env, warmup = replace(info.env, max_episode_steps=None, state_keys=()), ATARI_WARMUP * info.env.atari
    player = Player(Plan(env, info.observation, SEED, None, starts * BRANCHES, warmup, lead, steps, BRANCHES))
    with closing(player.env), closing(play_plan(player, folder, loky.cpu_count() if warmup else 1)) as episodes:
        write_buffer(folder / "branches.h5", replace(info, lead_frames=lead), episodes)
    return Buffer(folder / "branches.h5")


def same_start_ranking(
    model: WorldModel, recipe: Recipe, info: BufferInfo, starts: int, horizons: Sequence[int], top_k: Sequence[int]
) -> dict[str, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        data = Trajectories([_play(info, recipe.stack - 1, max(horizons), starts, Path(folder))], recipe.stacking)
    rollouts = Rollouts(model, data, np.arange(len(data.steps)), horizons)
    windows = np.argsort(rollouts.starts)
    pools = np.arange(len(windows))[:, None] // BRANCHES * BRANCHES + np.arange(BRANCHES)
    unmoved, scores = rollouts.slots[data.first_row], {}
    for horizon, predictions in rollouts.predictions.items():
        scored = np.flatnonzero((data.steps[pools] >= horizon).all(axis=1))
        if not len(scored):
            continue
        rows = data.first_row[pools[scored]] + horizon
        correct = rollouts.ids(rows) == rollouts.ids(data.first_row[scored, None] + horizon)
        ours, without = (
            rank_scores(own_pool_ranks(guesses[scored], rollouts.slots[rows], correct, torch.ones_like(correct)), top_k)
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
