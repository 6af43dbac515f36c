import itertools

import pytest
import torch

from cswm_envs.errors import InputError
from cswm_rl.metrics import ranking
from cswm_rl.metrics.collapse import collapse_measures
from cswm_rl.metrics.probes import concentration, probe_r2, slot_importance
from cswm_rl.metrics.ranking import chance_scores, own_pool_ranks, pool_copies, pool_ranks, reference_ranks


def lattice(count, seed):
    """Points with many exact ties."""
    return torch.randint(4, (count, 2, 2), generator=torch.Generator().manual_seed(seed)).float()


def distance(first, second):
    return (first - second).square().sum().item()


@pytest.mark.parametrize("pool", [5, 10, 100])
def test_the_projects_rule_against_a_hand_calculation(pool, monkeypatch):
    monkeypatch.setattr(ranking, "BLOCK_DISTANCES", 30)
    ids = torch.randint(15, (23,), generator=torch.Generator().manual_seed(0))
    states, predictions = lattice(15, 1)[ids], lattice(23, 2)
    ranks, copies = [], []
    for i in range(23):
        members = [j % 23 for j in range(i // pool * pool, i // pool * pool + min(pool, 23))]
        own = distance(predictions[i], states[i])
        ranks.append(1 + sum(distance(predictions[i], states[j]) <= own for j in members if ids[j] != ids[i]))
        copies.append(sum(bool(ids[j] == ids[i]) for j in members))
    assert pool_ranks(predictions, states, ids, pool).tolist() == ranks
    assert pool_copies(ids, pool).tolist() == copies


def test_the_reference_rule_against_a_hand_calculation(monkeypatch):
    monkeypatch.setattr(ranking, "BLOCK_DISTANCES", 100)
    states, predictions = lattice(23, 1), lattice(23, 2)
    ranks = [
        1 + sum(distance(states[i], p) < distance(states[i], predictions[i]) for p in predictions) for i in range(23)
    ]
    assert reference_ranks(predictions, states).tolist() == ranks


def test_collapse_wins_only_by_the_reference_rule():
    same = torch.full((100, 3, 4), 0.3)
    assert (reference_ranks(same, same) == 1).all()
    assert (pool_ranks(same, same, torch.arange(100), 100) == 100).all()
    assert collapse_measures(same) == pytest.approx({"slot_std": 0, "effective_rank": 0})


def test_tight_clusters_far_from_the_origin_stay_apart():
    generator = torch.Generator().manual_seed(0)
    states = 0.01 * torch.randn(200, 3, 4, generator=generator) + 1000 * torch.arange(200).remainder(2)[:, None, None]
    assert (pool_ranks(states, states, torch.arange(200), 200) == 1).all()
    assert (reference_ranks(states.roll(2, 0), states) > 1).all()


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_non_finite_states_are_refused(bad):
    states = torch.full((4, 2), bad)
    with pytest.raises(InputError, match="not finite"):
        reference_ranks(states, states)
    with pytest.raises(InputError, match="not finite"):
        pool_ranks(states, torch.zeros(4, 2), torch.arange(4), 4)


def test_own_pools_count_ties_against_and_ignore_absent_candidates():
    candidates = torch.tensor([0.0, 2.0, -2.0, 1.0, 5.0]).view(1, 5, 1)
    correct, present = torch.tensor([[0, 1, 0, 0, 1]]).bool(), torch.tensor([[1, 1, 1, 0, 1]]).bool()
    assert own_pool_ranks(torch.zeros(1, 1), candidates, correct, present).tolist() == [3]


def test_chance_is_the_mean_over_all_orders():
    ranks = [min(order.index(0), order.index(1)) + 1 for order in itertools.permutations(range(5))]
    expected = ranking.rank_scores(torch.tensor(ranks), [1, 3])
    assert chance_scores(torch.tensor([2]), torch.tensor([5]), [1, 3]) == pytest.approx(expected)


def test_a_probe_reads_what_is_there_and_cannot_memorise_episodes():
    generator, episodes = torch.Generator().manual_seed(0), torch.arange(200) // 20
    slots = torch.cat([torch.randn(200, 2, generator=generator), torch.eye(10)[episodes]], dim=1)
    target = (3 * slots[:, 0] - slots[:, 1] + 7).where(torch.arange(200) % 9 > 0, torch.nan)
    assert probe_r2(slots, target, episodes) > 0.99
    assert probe_r2(slots, torch.randn(10, generator=generator)[episodes], episodes) < 0.1
    assert probe_r2(slots, torch.ones(200), episodes) is None


def test_compactness_and_modularity_tell_a_slot_for_each_object_from_a_mixture():
    places = torch.randn(500, 2, generator=torch.Generator().manual_seed(0))
    mixed = places @ torch.tensor([[1.0, 1.0], [1.0, -1.0]])
    for slots, expected in ((places * torch.tensor([1, 50]), 1), (mixed, 0)):
        importance = torch.stack([slot_importance(slots[..., None], target) for target in places.T])
        assert [concentration(importance), concentration(importance.T)] == pytest.approx([expected] * 2, abs=0.01)
