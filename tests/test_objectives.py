import math

import pytest
import torch

from cswm_envs.spec import ActionSpec
from cswm_rl.models.spec import ModelSpec
from cswm_rl.objectives.hinge import hinge_terms
from cswm_rl.objectives.readouts import ACTION_GAIN, ActionReadout
from cswm_rl.objectives.rollout import pick_loss


def squared_distance(first, second):
    return sum((a - b) ** 2 for a, b in zip(first.flatten().tolist(), second.flatten().tolist(), strict=True))


def test_hinge_against_a_hand_calculation():
    slots, predicted, following = torch.randn(3, 5, 4, 2, generator=torch.Generator().manual_seed(0)) * 0.3
    shuffle = [2, 0, 1, 4, 3]
    terms = hinge_terms(slots, predicted, following, torch.tensor(shuffle))
    pulls = [squared_distance(predicted[i], following[i]) / 4 / 0.5 for i in range(5)]
    pushes = [max(0, 1 - squared_distance(slots[i], slots[j]) / 4 / 0.5) for i, j in enumerate(shuffle)]
    assert max(pushes) > 0
    assert terms["transition"].item() == pytest.approx(sum(pulls) / 5)
    assert terms["contrast"].item() == pytest.approx(sum(pushes) / 5)


def test_pick_loss_against_a_hand_calculation():
    predicted, states = torch.randn(2, 4, 3, generator=torch.Generator().manual_seed(0))
    ids, losses = [7, 8, 7, 9], []
    for i in range(4):
        margins = [1 if j // 2 == i // 2 else math.exp(0.5) for j in range(4)]
        weights = [((squared_distance(predicted[i], states[j]) + 0.01) / margins[j]) ** -2.5 for j in range(4)]
        losses.append(-math.log(weights[i] / sum(w for j, w in enumerate(weights) if j == i or ids[j] != ids[i])))
    loss = pick_loss(predicted.view(2, 2, 3), states.view(2, 2, 3), torch.tensor(ids).view(2, 2), torch.tensor(2.5))
    assert loss.item() == pytest.approx(sum(losses) / 4, rel=1e-5)


def test_the_action_readout_is_met_by_a_position_from_any_start():
    generator = torch.Generator().manual_seed(0)
    pushes = torch.tensor([1.0, -1.0]).repeat(20)[torch.randperm(40, generator=generator)].view(4, 10, 1)
    places = torch.cat([torch.zeros(4, 1, 1), pushes.cumsum(dim=1)], dim=1) + torch.randn(4, 1, 1, generator=generator)
    readout = ActionReadout(ModelSpec((1, 20, 20), ActionSpec("continuous", 1), "small", "paper", "copied", 1, 1, 16))
    readout.weight.data.fill_(1 / ACTION_GAIN)
    assert readout(places, pushes) < 1e-4 < 1 < readout(places.flip(1), pushes)
