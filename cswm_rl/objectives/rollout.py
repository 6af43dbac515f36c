"""A contrastive loss on multi-step predictions: each must pick its true state from all in the batch."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_data.ranges import PositiveFloat, Weight
from cswm_rl.data.batches import Batch
from cswm_rl.models.encoders.base import extras_of
from cswm_rl.models.world_model import WorldModel, chosen_outcomes
from cswm_rl.objectives.look_contrast import LookContrast
from cswm_rl.objectives.objective import Objective, Task, whole_batch
from cswm_rl.objectives.readouts import ActionReadout, ProfileReadout


@dataclass(frozen=True)
class RolloutOptions:
    initial_sharpness: PositiveFloat = 3.7
    distance_floor: PositiveFloat = 0.01
    far_margin: float = 0.5
    """In log squared distance. A real pool holds many more other windows than a batch does."""
    rollout_weight: Weight = 1.0
    one_step_weight: Weight = 1.0
    action_weight: Weight = 5.0
    profile_weight: Weight = 2.5
    look_contrast_weight: Weight = 1.0
    look_kinds_weight: Weight = 2.0


def pick_loss(predicted: Tensor, states: Tensor, ids: Tensor, sharpness: Tensor, options: RolloutOptions) -> Tensor:
    """Cross-entropy of each of ``[B, T]`` flat predictions picking its own state, with copies of it left out.
    A window may have further states, after its first T.

    Logits fall with the logarithm of the distance, so near misses matter as much at every scale.
    """
    numbers = torch.arange(ids.numel(), device=ids.device).view_as(ids)
    own, windows, ids = numbers[:, : predicted.shape[1]].flatten(), numbers.flatten() // ids.shape[1], ids.flatten()
    predicted, states = predicted.flatten(0, 1), states.flatten(0, 1)
    lengths = predicted.square().sum(dim=1, keepdim=True) + states.square().sum(dim=1)
    distances = torch.addmm(lengths, predicted, states.T, alpha=-2).clamp(min=0)
    others = windows[own, None] != windows
    logits = sharpness * (options.far_margin * others - (distances + options.distance_floor).log())
    copies = (ids[own, None] == ids) & (own[:, None] != numbers.flatten())
    return F.cross_entropy(logits.masked_fill(copies, -torch.inf), own)


class Rollout(Objective):
    """Scores the open-loop rollout from each window's start, and the one-step prediction from every state."""

    Options = RolloutOptions
    recipe: ClassVar = {"window": 10}
    capturable = True

    def __init__(self, task: Task, options: RolloutOptions) -> None:
        super().__init__(task, options)
        spec = task.model.spec
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(options.initial_sharpness)))
        self.profile = ProfileReadout(spec)
        self.action = None if spec.action_mode == "ignored" else ActionReadout(spec)
        self.looks = LookContrast(task) if spec.looks else None

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        memory, actions, options = model.spec.memory, batch.actions, self.options
        rows = torch.cat([batch.earlier_rows, batch.rows], dim=1)
        encoded, terms = extras_of(model.encoder).with_terms(batch.observe(rows))
        slots = whole_batch(encoded, rows)
        if self.looks:
            looks = self.looks(model.encoder, batch)
            terms["look_contrast"] = options.look_contrast_weight * looks["look_contrast"]
            terms["look_kinds"] = options.look_kinds_weight * looks["look_kinds"]
        histories = slots[:, :-1].unfold(1, memory, 1).movedim(-1, 2)
        path = model.unroll(histories[:, 0], actions, histories.shape[1])
        outcomes, logits = model.outcomes(histories.flatten(0, 1), None if actions is None else actions.flatten(0, 1))

        with torch.autocast(slots.device.type, enabled=False):
            window = slots[:, memory - 1 :].flatten(2)
            states, ids, one_step = window[:, 1:], batch.ids[:, 1:], outcomes.flatten(2)
            if model.spec.outcomes > 1:
                # Only the nearest outcome learns from a step, so each comes to stand for one way that things can go.
                nearest = (one_step - states.flatten(0, 1)[:, None]).square().sum(dim=2).argmin(dim=1)
                terms["outcome_odds"] = F.cross_entropy(logits.float(), nearest)
                one_step = chosen_outcomes(outcomes, nearest)
            for name, weight, guesses in (
                ("rollout", options.rollout_weight, path),
                ("one_step", options.one_step_weight, one_step),
            ):
                predicted = guesses.reshape(states.shape)
                terms[f"{name}_pick"] = weight * pick_loss(predicted, states, ids, self.log_sharpness.exp(), options)
                terms[f"{name}_error"] = weight * F.l1_loss(predicted, states)
            terms["profile"] = options.profile_weight * self.profile(window, batch)
            if self.action and actions is not None:
                terms["action_readout"] = options.action_weight * self.action(window, model.action_vectors(actions))
        return terms
