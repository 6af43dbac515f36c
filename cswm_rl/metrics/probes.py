"""Linear probes from slots to true state."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

FOLDS = 5
RIDGE = 1e-3


def _standardised(values: Tensor) -> Tensor:
    return (values - values.mean(dim=0)) / values.std(dim=0).clamp(min=1e-9)


def _fit(features: Tensor, target: Tensor) -> Tensor:
    covariance = features.T @ features / len(features)
    ridge = RIDGE * torch.eye(len(covariance), dtype=features.dtype)
    return torch.as_tensor(torch.linalg.solve(covariance + ridge, features.T @ target / len(features)))


def probe_r2(slots: Tensor, target: Tensor, episodes: Tensor) -> float | None:
    """R^2 of a ridge regression, with each episode predicted by a fit to other episodes.

    NaN targets are left out. The result is None if the target is constant, or is known in one episode only.
    """
    known = ~target.isnan()
    features, target = slots.flatten(1)[known].double(), target[known].double()
    folds = episodes[known].unique(return_inverse=True)[1] % FOLDS
    if len(folds.unique()) < 2 or target.var() == 0:
        return None
    features = _standardised(features)
    errors = target.new_zeros(())
    for fold in folds.unique():
        test = folds == fold
        centred, offsets = features - features[~test].mean(dim=0), target - target[~test].mean()
        errors += (centred[test] @ _fit(centred[~test], offsets[~test]) - offsets[test]).square().sum()
    return float(1 - errors / (target - target.mean()).square().sum())


def slot_importance(slots: Tensor, target: Tensor) -> Tensor:
    """``[K]``: each slot's summed absolute weights in a probe whose features and target are standardised."""
    known = ~target.isnan()
    features, target = (_standardised(values[known].double()) for values in (slots.flatten(1), target))
    return _fit(features, target).view(slots.shape[1:]).abs().sum(dim=1)


def concentration(importance: Tensor) -> float | None:
    """1 minus the normalised entropy of each row, averaged; None if there is one column.

    With objects as rows and slots as columns this is compactness, and transposed it is modularity
    (Racah and Chandar, 2020).
    """
    if importance.shape[1] < 2:
        return None
    shares = F.normalize(importance + 1e-12, p=1, dim=1, eps=0)
    return float(1 - torch.special.entr(shares).sum(dim=1).mean() / math.log(importance.shape[1]))
