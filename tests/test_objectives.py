import math

import pytest
import torch

from cswm_rl.objectives.hinge import hinge_terms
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
        weights = [(squared_distance(predicted[i], state) + 0.01) ** -2.5 for state in states]
        losses.append(-math.log(weights[i] / sum(w for j, w in enumerate(weights) if j == i or ids[j] != ids[i])))
    assert pick_loss(predicted, states, torch.tensor(ids), torch.tensor(2.5)).item() == pytest.approx(
        sum(losses) / 4, rel=1e-5
    )
