"""Linear probes from slots to true state."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

FOLDS = 5
RIDGE = 1e-3


def _standardised(values: Tensor) -> Tensor:
    return (values - values.mean(dim=0)) / values.std(dim=0).clamp(min=1e-9)


def _solve(covariance: Tensor, with_target: Tensor) -> Tensor:
    ridge = RIDGE * torch.eye(len(covariance), dtype=covariance.dtype)
    return torch.as_tensor(torch.linalg.solve(covariance + ridge, with_target))


def _varying(slots: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where the target is known: the standardised numbers that vary, the target, and which numbers those are."""
    features = slots.flatten(1)[known := ~target.isnan()]
    varying = (features != features[:1]).any(dim=0)
    return _standardised(features[:, varying].double()), target[known].double(), varying


def probe_r2(slots: Tensor, target: Tensor, episodes: Tensor) -> float | None:
    """R^2 of a ridge regression, with each episode predicted by a fit to other episodes.

    NaN targets are left out. The result is None if the target is constant, or is known in one episode only.
    """
    folds = episodes[known := ~target.isnan()].unique(return_inverse=True)[1] % FOLDS
    if len(folds.unique()) < 2 or target[known].double().var() == 0:
        return None
    features, target, _ = _varying(slots, target)
    table = torch.column_stack([features, target - target.mean()])
    parts, errors = [table[folds == fold] for fold in folds.unique()], target.new_zeros(())
    products = torch.stack([part.T @ part for part in parts])
    for part, own in zip(parts, products, strict=True):
        count = len(table) - len(part)
        means = (table.sum(dim=0) - part.sum(dim=0)) / count
        covariance, centred = (products.sum(dim=0) - own) / count - means.outer(means), part - means
        errors += (centred[:, :-1] @ _solve(covariance[:-1, :-1], covariance[:-1, -1]) - centred[:, -1]).square().sum()
    return float(1 - errors / (target - target.mean()).square().sum())


def slot_importance(slots: Tensor, target: Tensor) -> Tensor:
    """``[K]``: each slot's summed absolute weights in a probe whose features and target are standardised."""
    features, target, varying = _varying(slots, target)
    weights = features.new_zeros(len(varying))
    weights[varying] = _solve(features.T @ features / len(target), features.T @ _standardised(target) / len(target))
    return weights.view(slots.shape[1:]).abs().sum(dim=1)


def concentration(importance: Tensor) -> float | None:
    """1 minus the normalised entropy of each row, averaged; None if there is one column.

    With objects as rows and slots as columns this is compactness, and transposed it is modularity
    (Racah and Chandar, 2020).
    """
    if importance.shape[1] < 2:
        return None
    shares = F.normalize(importance + 1e-12, p=1, dim=1, eps=0)
    return float(1 - torch.special.entr(shares).sum(dim=1).mean() / math.log(importance.shape[1]))
