"""Reward and termination heads. They take seconds to fit to a run's frozen slots, so runs do not store them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.models.world_model import WorldModel
from cswm_rl.optim.optimiser import MuonOptions, Optimiser
from cswm_rl.runs.run import Run
from cswm_rl.runtime.hardware import torch_threads
from cswm_rl.runtime.seeding import seeded
from cswm_rl.simulation.rollouts import EncodedStates

WIDTH, BATCH, LEARNING_RATE = 128, 512, 5e-3
EPOCHS, FEWEST_STEPS, MOST_STEPS = 5, 200, 2500
PREDICTED_STEPS, PREDICTED_SHARE, MOST_WINDOWS, BLOCK_WINDOWS = 20, 2, 20_000, 512


class Heads(nn.Module):
    """From a summary of slots and an action vector, to the step's expected reward and the logit of an ending."""

    centres: Tensor
    spreads: Tensor

    def __init__(self, summaries: Tensor, actions: int, rewards: Tensor) -> None:
        super().__init__()
        inputs = summaries.shape[1] + actions
        self.register_buffer("centres", summaries.mean(dim=0))
        self.register_buffer("spreads", summaries.std(dim=0, correction=0) + 1e-6)
        self.reward_mean, self.reward_spread = float(rewards.double().mean()), float(rewards.double().std(correction=0))
        self.lowest, self.highest = float(rewards.min()), float(rewards.max())
        self.network = nn.Sequential(
            nn.Linear(inputs, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, 2)
        )

    def forward(self, summaries: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        reward, ending = self.network(torch.cat([(summaries - self.centres) / self.spreads, actions], dim=-1)).unbind(
            -1
        )
        reward = self.reward_mean + self.reward_spread * reward
        return reward if self.training else reward.clamp(self.lowest, self.highest), ending


@dataclass(frozen=True)
class Simulator:
    """All that is needed to imagine: a model, its heads, and real states to start from."""

    model: WorldModel
    heads: Heads
    data: Trajectories
    slots: EncodedStates
    starts: Index
    """The rows of the training episodes at which an action was taken."""
    bounds: tuple[Tensor, Tensor] | None
    """The least and greatest value that each number of the slots has there, unless those are objects."""
    held_out_reward_r2: float | None


def _fit(heads: Heads, states: Tensor, actions: Tensor, rewards: Tensor, endings: Tensor) -> None:
    optimiser = Optimiser(heads, MuonOptions(), LEARNING_RATE)
    steps = min(max(EPOCHS * len(states) // BATCH, FEWEST_STEPS), MOST_STEPS)
    for step in range(steps):
        chosen = torch.randint(len(states), (BATCH,))
        reward, ending = heads(states[chosen], actions[chosen])
        reward_loss = ((reward - rewards[chosen]) / (heads.reward_spread or 1)).square().mean()
        heads.zero_grad()
        (reward_loss + F.binary_cross_entropy_with_logits(ending, endings[chosen])).backward()
        optimiser.clip()
        optimiser.step((step + 0.5) / steps)


def _predicted(model: WorldModel, data: Trajectories, slots: EncodedStates, episodes: Index) -> tuple[Index, Tensor]:
    """Rows, and summaries of the slots that open-loop rollouts predict there.

    The heads will be asked about such slots, and a head that has seen only true ones misreads their blur.
    """
    assert data.actions is not None
    steps = min(PREDICTED_STEPS, int(np.median(data.steps[episodes])) - 1)
    if steps < 1:
        return episodes[:0], slots.summaries(episodes[:0])
    starts = np.random.RandomState(0).permutation(data.window_starts(episodes, steps + 1))
    starts = starts[: min(MOST_WINDOWS, 1 + PREDICTED_SHARE * data.steps[episodes].sum() // steps)]
    paths = []
    for block in np.array_split(starts, 1 + len(starts) // BLOCK_WINDOWS):
        history = model.packed(slots[data.history_rows(block, model.spec.memory)])
        actions = torch.from_numpy(data.actions[block[:, None] + np.arange(steps)])
        paths.append(model.summarise(model.unroll(history, actions, steps)))
    return (starts[:, None] + 1 + np.arange(steps)).ravel(), torch.cat(paths).flatten(0, 1)


def load_simulator(run: Run) -> Simulator:
    """Rewards are their signs in Atari, as agents learn from them."""
    run.require_actions()
    record, model, data, training = run.record, run.load_model(), run.data, run.training
    held_out = np.setdiff1d(run.held_out, training)
    assert data.actions is not None
    data.require_finite("rewards")
    slots, starts, tests = (
        EncodedStates(model, data, data.state_rows(np.arange(len(data.steps)))),
        data.window_starts(training, 1),
        data.window_starts(held_out, 1),
    )
    actions = model.action_vectors(torch.from_numpy(data.actions))
    rewards, endings = (torch.from_numpy(data.by_row(name)).float() for name in ("rewards", "terminated"))
    rewards = rewards.sign() if record.env and record.env.atari else rewards
    later, predictions = _predicted(model, data, slots, training)
    rows = np.concatenate([starts, later])
    with seeded(record.recipe.seed), torch.enable_grad(), torch_threads(1):
        heads = Heads(slots.summaries(starts), actions.shape[1], rewards[starts])
        _fit(heads, torch.cat([slots.summaries(starts), predictions]), actions[rows], rewards[rows], endings[rows])
    heads.eval().requires_grad_(False)
    r2 = None
    if len(tests) > 1 and rewards[tests].var() > 0:
        r2 = float(
            1
            - F.mse_loss(heads(slots.summaries(tests), actions[tests])[0], rewards[tests])
            / rewards[tests].var(correction=0)
        )
    bounds = None if model.spec.has_objects else slots[starts].aminmax(dim=0)
    return Simulator(model, heads, data, slots, starts, bounds, r2)
