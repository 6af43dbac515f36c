"""Layers that several networks use."""

import torch
from torch import Tensor, nn


class FullPrecisionLinear(nn.Linear):
    """A last layer that mixed precision leaves alone: bfloat16 would round away small differences in slots."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.to(self.weight.dtype))


def paper_mlp(inputs: int, hidden: int, last: nn.Linear) -> nn.Sequential:
    """The three-layer network of the 2019 model's slot encoder, edges and nodes."""
    return nn.Sequential(
        nn.Linear(inputs, hidden),
        nn.ReLU(inplace=True),
        nn.Linear(hidden, hidden),
        nn.LayerNorm(hidden),
        nn.ReLU(inplace=True),
        last,
    )


def as_numbers(pixels: Tensor, like: Tensor) -> Tensor:
    """Pixels in the type that products with ``like`` will use. bfloat16 holds 0 to 255 exactly."""
    kind = pixels.device.type
    return pixels.to(torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else like.dtype)
