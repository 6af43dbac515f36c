"""Measures that fall to zero as an encoder collapses."""

import torch
from torch import Tensor


def collapse_measures(slots: Tensor) -> dict[str, float]:
    """The mean standard deviation of the slots' numbers, and how many directions they effectively use."""
    centred = slots.flatten(1).double() - slots.flatten(1).double().mean(dim=0)
    variances = torch.linalg.eigvalsh(centred.T @ centred / len(centred)).clamp(min=0)
    rank = torch.special.entr(variances / variances.sum()).sum().exp().nan_to_num(0)
    return {"slot_std": centred.std(dim=0, correction=0).mean().item(), "effective_rank": rank.item()}
