"""Linear probes from slots to true state."""

import torch
from torch import Tensor

FOLDS = 5
RIDGE = 1e-3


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
    features = features / features.std(dim=0).clamp(min=1e-9)
    errors = target.new_zeros(())
    for fold in folds.unique():
        test = folds == fold
        centred, offsets = features - features[~test].mean(dim=0), target - target[~test].mean()
        errors += (centred[test] @ _fit(centred[~test], offsets[~test]) - offsets[test]).square().sum()
    return float(1 - errors / (target - target.mean()).square().sum())
