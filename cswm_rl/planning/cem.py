"""Model-predictive control by the cross-entropy method, for a batch of states at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor

from cswm_rl.models.world_model import WorldModel
from cswm_rl.planning.distance import coordinates
from cswm_rl.simulation.heads import Heads

ELITE_SHARE = 0.1
KEPT_ODDS = 0.2  # Of the last iteration's distribution.
DISCOUNT = 0.98
BLOCK_PLANS = 1024

Score = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From ``[N, T + 1, K, D]`` paths, their actions and the ``[N]`` numbers of their starts, to merits."""


def towards_goals(model: WorldModel, goals: Tensor, metric: Tensor) -> Score:
    """A path counts as staying wherever it came nearest, so one that arrives sooner is better."""
    targets = coordinates(model, goals)

    def score(paths: Tensor, actions: Tensor, owners: Tensor) -> Tensor:
        gaps = (coordinates(model, paths[:, 1:]) - targets[owners, None]) @ metric
        return -torch.cummin(gaps.norm(dim=2), dim=1).values.sum(dim=1)

    return score


def towards_reward(model: WorldModel, heads: Heads, centre: float) -> Score:
    """Rewards count from ``centre``, so that a large constant does not magnify the errors in predicted endings."""

    def score(paths: Tensor, actions: Tensor, owners: Tensor) -> Tensor:
        rewards, endings = heads(model.summarise(paths[:, :-1]), model.action_vectors(actions))
        rewards = rewards - centre
        going_on = DISCOUNT * (-endings).sigmoid()
        return torch.as_tensor(rewards[:, 0] + (going_on[:, :-1].cumprod(dim=1) * rewards[:, 1:]).sum(dim=1))

    return score


@dataclass(frozen=True)
class Planner:
    model: WorldModel
    space: gym.Space[Any]
    horizon: int
    samples: int
    iterations: int
    generator: torch.Generator

    def best_actions(self, history: Tensor, score: Score, barred: Tensor | None = None) -> Tensor:
        """The first action of the best plan that is found from each of ``[B, M, K, D]`` histories.

        ``barred`` is ``[B, actions]``: discrete actions with which no plan may begin.
        """
        shape, elites = (len(history), self.samples, self.horizon), max(2, round(ELITE_SHARE * self.samples))
        plans, history = self._draw(shape, None), self.model.packed(history)
        for iteration in range(self.iterations):
            merits = self._merits(history, plans, score)
            if barred is not None:
                merits = merits.masked_fill(barred.gather(1, plans[..., 0]), -torch.inf)
            best = merits.topk(elites, dim=1).indices
            chosen = plans[torch.arange(len(plans))[:, None], best]
            if iteration < self.iterations - 1:
                plans = torch.cat([chosen, self._draw(shape, chosen)[:, elites:]], dim=1)
        return chosen[:, 0, 0]

    def _draw(self, shape: tuple[int, int, int], elites: Tensor | None) -> Tensor:
        if isinstance(self.space, gym.spaces.Discrete):
            actions = torch.randint(int(self.space.n), shape, generator=self.generator)
            if elites is None:
                return actions
            # Taking each step from a random elite is drawing from the elites' frequencies at that step.
            copied = elites.gather(1, torch.randint(elites.shape[1], shape, generator=self.generator))
            return actions.where(torch.rand(shape, generator=self.generator) < KEPT_ODDS, copied)
        assert isinstance(self.space, gym.spaces.Box)
        low, high = torch.tensor(self.space.low), torch.tensor(self.space.high)
        bounded = (high - low).isfinite()
        spread = ((high - low) / 2).where(bounded, self.model.action_spreads.cpu())
        mean = ((high + low) / 2).where(bounded, self.model.action_centres.cpu())
        if elites is not None:
            spread, mean = torch.std_mean(elites, dim=1, keepdim=True)
        return (mean + spread * torch.randn(*shape, len(low), generator=self.generator)).clamp(low, high)

    def _merits(self, history: Tensor, plans: Tensor, score: Score) -> Tensor:
        flat = plans.flatten(0, 1).to(history.device)
        owners, merits = torch.arange(len(flat), device=history.device) // self.samples, []
        size = BLOCK_PLANS if history.is_cpu else 32 * BLOCK_PLANS
        for actions, block in zip(flat.split(size), owners.split(size), strict=True):
            paths = torch.cat([history[block, -1:], self.model.unroll(history[block], actions, self.horizon)], dim=1)
            merits.append(score(paths, actions, block))
        return torch.cat(merits).view(plans.shape[:2]).cpu()
