"""The terms of poset similarity learning, and of its triplet baseline."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cswm_rl.similarity.surrogates import UNLABELLED

MARGIN = 1.0
TRIPLET_MARGIN = 0.5


def _squared_distances(first: Tensor, second: Tensor) -> Tensor:
    """As a mean over the numbers of an embedding."""
    lengths = first.square().sum(dim=1, keepdim=True) + second.square().sum(dim=1)
    return torch.addmm(lengths, first, second.T, alpha=-2).clamp(min=0) / first.shape[1]


def class_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy on the labelled samples."""
    return F.cross_entropy(logits, labels, ignore_index=UNLABELLED, reduction="sum") / (
        labels != UNLABELLED
    ).sum().clamp(min=1)


def poset_loss(samples: Tensor, medoids: Tensor, near: Tensor, present: Tensor) -> Tensor:
    """Minus the log of the share that each of ``[B, E]`` samples gives its ``[B, C]`` near medoids, in a softmax
    over the ``[C]`` present ones.

    Sigma is the spread of the samples about their near medoids. The margin handicaps those in both sums: in the
    numerator alone it would be a constant.
    """
    distances = _squared_distances(samples, medoids)
    variance = (distances.detach() * near).sum() / near.sum() + 1e-6
    logits = (-distances / (2 * variance) - MARGIN * near).masked_fill(~present, -torch.inf)
    return (logits.logsumexp(dim=1) - logits.masked_fill(~near, -torch.inf).logsumexp(dim=1)).mean()


def triplet_loss(samples: Tensor, labels: Tensor) -> Tensor:
    """The mean hinge over all triplets of an anchor, another of its class, and one of another class."""
    distances, labelled = _squared_distances(samples, samples), labels != UNLABELLED
    both, same = labelled[:, None] & labelled, labels[:, None] == labels
    valid = (both & same).fill_diagonal_(False)[:, :, None] & (both & ~same)[:, None]
    return ((distances[:, :, None] - distances[:, None] + TRIPLET_MARGIN).relu() * valid).sum() / valid.sum().clamp(
        min=1
    )
