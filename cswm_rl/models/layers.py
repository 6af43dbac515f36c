"""Layers that several networks use."""

import torch
from torch import Tensor, nn

from cswm_rl.runtime import ranks


class FullPrecisionLinear(nn.Linear):
    """A last layer that mixed precision leaves alone: bfloat16 would round away small differences in slots."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.to(self.weight.dtype))


class SlotNorm(nn.BatchNorm1d):
    """Standardises each of the K x D numbers over the batch, and gives ``[N, K, D]``."""

    def __init__(self, slots: int, size: int) -> None:
        super().__init__(slots * size, affine=False)
        self.shape = (slots, size)

    def forward(self, input: Tensor) -> Tensor:
        flat = input.flatten(1)
        normal = ranks.batch_norm(flat, self.eps) if ranks.are_sharing() else super().forward(flat)
        return torch.unflatten(normal, 1, self.shape)


def paper_mlp(inputs: int, hidden: int, last: nn.Linear) -> nn.Sequential:
    """The three-layer network of the 2019 model's slot encoder, edges and nodes.

    Give it matrices: with more axes, a linear layer returns a view, which the in-place ReLU makes autograd copy.
    """
    return nn.Sequential(
        nn.Linear(inputs, hidden),
        nn.ReLU(inplace=True),
        nn.Linear(hidden, hidden),
        nn.LayerNorm(hidden),
        nn.ReLU(inplace=True),
        last,
    )
