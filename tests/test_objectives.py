import math
from itertools import product
from statistics import fmean

import pytest
import torch
from sklearn.metrics import mutual_info_score

from cswm_envs.spec import ActionSpec
from cswm_rl.models.spec import ModelSpec
from cswm_rl.objectives.autoencoder import pixel_loss
from cswm_rl.objectives.hinge import HingeOptions, hinge_terms
from cswm_rl.objectives.look_contrast import shared_information
from cswm_rl.objectives.nt_xent import nt_xent
from cswm_rl.objectives.readouts import ACTION_GAIN, ActionReadout
from cswm_rl.objectives.rollout import RolloutOptions, pick_loss
from cswm_rl.objectives.scn import scn_terms
from cswm_rl.objectives.simclr import simclr_loss
from cswm_rl.objectives.vae import prior_divergence
from cswm_rl.objectives.vince import vince_loss


def squared_distance(first, second):
    return sum((a - b) ** 2 for a, b in zip(first.flatten().tolist(), second.flatten().tolist(), strict=True))


def test_hinge_against_a_hand_calculation():
    slots, predicted, following = torch.randn(3, 5, 4, 2, generator=torch.Generator().manual_seed(0)) * 0.3
    shuffle = [2, 0, 1, 4, 3]
    terms = hinge_terms(slots, predicted, following, torch.tensor(shuffle), HingeOptions())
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
    loss = pick_loss(
        predicted.view(2, 2, 3), states.view(2, 2, 3), torch.tensor(ids).view(2, 2), torch.tensor(2.5), RolloutOptions()
    )
    assert loss.item() == pytest.approx(sum(losses) / 4, rel=1e-5)


def test_the_action_readout_is_met_by_a_position_from_any_start():
    generator = torch.Generator().manual_seed(0)
    pushes = torch.tensor([1.0, -1.0]).repeat(20)[torch.randperm(40, generator=generator)].view(4, 10, 1)
    places = torch.cat([torch.zeros(4, 1, 1), pushes.cumsum(dim=1)], dim=1) + torch.randn(4, 1, 1, generator=generator)
    readout = ActionReadout(ModelSpec((1, 20, 20), ActionSpec("continuous", 1), "small", "paper", "copied", 1, 1, 16))
    readout.weight.data.fill_(1 / ACTION_GAIN)
    assert readout(places, pushes) < 1e-4 < 1 < readout(places.flip(1), pushes)


def normal(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(len(shape)))


def cosine(first, second):
    return float((first * second).sum() / first.norm() / second.norm())


def surprise(right, wrong):
    return -math.log(math.exp(right) / (math.exp(right) + sum(map(math.exp, wrong))))


def test_nt_xent_against_a_hand_calculation():
    predicted, following = normal(2, 4, 3, 2) * torch.arange(1, 5)[:, None, None]
    losses = [
        surprise(cosine(ours[i], theirs[i]) / 0.5, [cosine(ours[i], theirs[j]) / 0.5 for j in range(4) if j != i])
        for ours, theirs in ((predicted, following), (following, predicted))
        for i in range(4)
    ]
    assert nt_xent(predicted, following, 0.5).item() == pytest.approx(fmean(losses), rel=1e-5)


def test_slot_contrast_against_a_hand_calculation():
    (slots, following), (first, second) = normal(2, 4, 3, 2), normal(2, 2, 2)
    saliency, diversity = [], []
    for n, k in product(range(4), range(3)):
        across = [float(slots[n, k] @ first @ following[m, k]) for m in range(4)]
        within = [float(slots[n, k] @ second @ following[n, j]) for j in range(3)]
        saliency.append(surprise(across.pop(n), across))
        diversity.append(surprise(within.pop(k), within))
    terms = scn_terms(slots, following, first, second)
    assert [term.item() for term in terms.values()] == pytest.approx([fmean(saliency), fmean(diversity)], rel=1e-5)


def test_simclr_against_a_hand_calculation():
    views = normal(3, 2, 5)
    losses = [
        surprise(
            cosine(views[n, v], views[n, 1 - v]) / 0.2,
            [cosine(views[n, v], views[m, w]) / 0.2 for m, w in product(range(3), range(2)) if m != n],
        )
        for n, v in product(range(3), range(2))
    ]
    assert simclr_loss(views, 0.2).item() == pytest.approx(fmean(losses), rel=1e-5)


def test_vince_against_a_hand_calculation():
    (queries, keys), queue = normal(2, 3, 2, 5), normal(4, 5)
    losses = []
    for video, i, j in product(range(3), range(2), range(2)):
        others = [*queue, *(key for number in range(3) if number != video for key in keys[number])]
        right, *wrong = (cosine(queries[video, i], key) / 0.3 for key in (keys[video, j], *others))
        losses.append(surprise(right, wrong))
    assert vince_loss(queries, keys, queue, 0.3).item() == pytest.approx(fmean(losses), rel=1e-5)


def test_the_autoencoders_terms_against_a_hand_calculation():
    logits, pixels = normal(2, 1, 2, 3), torch.arange(12, dtype=torch.uint8).view(2, 1, 2, 3) * 20
    pairs = zip(logits.sigmoid().flatten().tolist(), (pixels / 255).flatten().tolist(), strict=True)
    expected = -sum(white * math.log(p) + (1 - white) * math.log(1 - p) for p, white in pairs) / 2
    assert pixel_loss(logits, pixels).item() == pytest.approx(expected, rel=1e-5)
    means, log_variances = normal(2, 4, 3, 2)
    posterior, prior = torch.distributions.Normal(means, (log_variances / 2).exp()), torch.distributions.Normal(0, 1)
    expected = torch.distributions.kl_divergence(posterior, prior).sum().item() / 4
    assert prior_divergence(means, log_variances).item() == pytest.approx(expected, rel=1e-5)


def test_shared_information_is_scikit_learns_for_sure_kinds():
    first, second = [0, 0, 1, 2, 2, 1, 0], [0, 1, 1, 2, 2, 1, 0]
    odds = torch.eye(3)[torch.tensor([first, second]).T][:, :, None]
    assert shared_information(odds).item() == pytest.approx(mutual_info_score(first + second, second + first), abs=1e-3)
