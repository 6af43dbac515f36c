"""A read-out: ``PYTHONPATH=examples/parts cswm agent RUN --readout own_readout:SlotPairs``."""

from dataclasses import dataclass

import torch
from torch import nn


class SlotPairs(nn.Module):
    """Beside the slots, what an MLP makes of the differences between them."""

    @dataclass(frozen=True)
    class Options:
        width: int = 32

    def __init__(self, spec, options):
        super().__init__()
        self.per_pair = nn.Sequential(nn.Linear(spec.embedding_dim, options.width), nn.ReLU())

    def forward(self, slots):
        """[B, K, D] to [B, F], for any F."""
        pairs = self.per_pair(slots[:, :, None] - slots[:, None])
        return torch.cat([slots.flatten(1), pairs.mean(dim=(1, 2))], dim=1)
