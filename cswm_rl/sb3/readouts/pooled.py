"""The slots as a set."""

from dataclasses import dataclass
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn

from cswm_rl.models.spec import ModelSpec


class SetReadout(nn.Module):
    """One MLP reads each slot, and the features are its outputs' mean and maximum, whatever the slots' order."""

    @dataclass(frozen=True)
    class Options:
        width: Annotated[int, Meta(ge=1, le=4096)] = 64

    def __init__(self, spec: ModelSpec, options: Options) -> None:
        super().__init__()
        width = options.width
        self.per_slot = nn.Sequential(nn.Linear(spec.embedding_dim, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, slots: Tensor) -> Tensor:
        read = self.per_slot(slots)
        return torch.cat([read.mean(dim=1), read.amax(dim=1)], dim=1)
