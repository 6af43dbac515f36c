"""Ranking scores. States are flattened to one vector each, and compared by Euclidean distance."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from cswm_envs.errors import InputError

BLOCK_DISTANCES = 2**19
ROUNDING = 4e-15  # Bounds float64's error in a distance, relative to the squared lengths. Closer calls are ties.


def _vectors(states: Tensor, first_axis: int = 1) -> Tensor:
    if not torch.isfinite(states).all():
        raise InputError("The model's slots or predictions are not finite, so they cannot be ranked. Train it again.")
    return states.detach().flatten(first_axis).double()


def _margins(queries: Tensor, keys: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """In blocks of queries: a measure that grows with the distance to each key, and the rounding error in it.

    Query i's own key is key i. Centring and float64 keep tight clusters apart when they lie far from the origin.
    """
    centre = keys.median(dim=0).values
    queries, keys = queries - centre, keys - centre
    key_lengths = keys.square().sum(dim=1)
    errors = ROUNDING * (queries.square().sum(dim=1) + key_lengths[: len(queries)])
    rows = max(1, BLOCK_DISTANCES // len(keys))
    # One block is reused, and callers fill one result: small tensors kept between large ones fragment the heap.
    distances = keys.new_empty(min(rows, len(queries)), len(keys))
    for start in range(0, len(queries), rows):
        block = slice(start, min(start + rows, len(queries)))
        torch.addmm(key_lengths, queries[block], keys.T, alpha=-2, out=distances[: block.stop - start])
        yield block, distances[: block.stop - start], errors[block, None]


def reference_ranks(predictions: Tensor, states: Tensor) -> Tensor:
    """The 2019 rule: the rank of each state's own prediction among all predictions. Ties favour the model."""
    ranks = torch.ones(len(states), dtype=torch.int64)
    for block, distances, error in _margins(_vectors(states), _vectors(predictions)):
        ranks[block] += (distances < distances.diagonal(block.start)[:, None] - error).sum(dim=1, dtype=torch.int32)
    return ranks


def _pools(count: int, size: int) -> Iterator[tuple[Tensor, int]]:
    """Consecutive pools, each with the number of its leading members that it scores.

    The last pool is filled up from the first, so that every window meets the same number of rivals.
    """
    for start in range(0, count, size):
        yield torch.arange(start, start + min(size, count)) % count, min(size, count - start)


def pool_ranks(predictions: Tensor, states: Tensor, ids: Tensor, pool: int) -> Tensor:
    """The project's rule: the rank of each prediction's true state among the true states of its pool.

    States with the same id are the same observation and are all correct. Other ties count against the model.
    """
    predictions, states = _vectors(predictions), _vectors(states)
    ranks = torch.ones(len(states), dtype=torch.int64)
    for members, scored in _pools(len(states), pool):
        pool_ids = ids[members]
        for block, distances, error in _margins(predictions[members[:scored]], states[members]):
            rivals = distances <= distances.diagonal(block.start)[:, None] + error
            rivals &= pool_ids != pool_ids[block, None]
            ranks[members[block]] += rivals.sum(dim=1, dtype=torch.int32)
    return ranks


def pool_copies(ids: Tensor, pool: int) -> Tensor:
    """How many members of each window's pool are correct for it, itself included."""
    copies = []
    for members, scored in _pools(len(ids), pool):
        _, inverse, counts = ids[members].unique(return_inverse=True, return_counts=True)
        copies.append(counts[inverse[:scored]])
    return torch.cat(copies)


def own_pool_ranks(predictions: Tensor, candidates: Tensor, correct: Tensor, present: Tensor) -> Tensor:
    """The project's rule where each of W predictions has its own N candidates; the masks are ``[W, N]``."""
    distances = (_vectors(candidates, 2) - _vectors(predictions)[:, None]).square().sum(dim=2)
    nearest_correct = distances.where(correct, torch.inf).amin(dim=1, keepdim=True)
    return ((distances <= nearest_correct) & present & ~correct).sum(dim=1) + 1


def rank_scores(ranks: Tensor, top_k: Sequence[int]) -> dict[str, float]:
    hits = {f"hits_at_{k}": (ranks <= k).double().mean().item() for k in top_k}
    return hits | {"mrr": ranks.double().reciprocal().mean().item()}


def chance_scores(copies: Tensor, sizes: Tensor, top_k: Sequence[int]) -> dict[str, float]:
    """The expected :func:`rank_scores` of a random order, with ``copies`` correct among ``sizes`` candidates."""
    cases, counts = torch.stack([copies, sizes], dim=1).unique(dim=0, return_counts=True)
    share_at_rank = torch.zeros(int(sizes.max()), dtype=torch.float64)
    for (correct, size), count in zip(cases.tolist(), counts.tolist(), strict=True):
        hit = (correct / torch.arange(size, 0, -1, dtype=torch.float64)).clamp(max=1)
        missed_so_far = torch.cat([hit.new_ones(1), (1 - hit[:-1]).cumprod(dim=0)])
        share_at_rank[:size] += missed_so_far * hit * count / len(copies)
    hits = {f"hits_at_{k}": min(1.0, share_at_rank[:k].sum().item()) for k in top_k}
    return hits | {"mrr": (share_at_rank / torch.arange(1, len(share_at_rank) + 1)).sum().item()}
