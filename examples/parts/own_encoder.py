"""An encoder: ``PYTHONPATH=examples/parts cswm-train --encoder own_encoder:SoftArgmax``."""

from dataclasses import dataclass

import torch
from torch import nn


class SoftArgmax(nn.Module):
    """Each number of a slot is the mean row or column of a heat map."""

    @dataclass(frozen=True)
    class Options:
        channels: int = 16

    def __init__(self, spec, options):
        super().__init__()
        self.shape = (spec.num_objects, spec.embedding_dim)
        self.heat = nn.Sequential(
            nn.Conv2d(spec.observation_shape[0], options.channels, 5, stride=2, padding=2),
            nn.BatchNorm2d(options.channels),
            nn.ReLU(),
            nn.Conv2d(options.channels, spec.num_objects * spec.embedding_dim, 1),
        )

    def forward(self, pixels):
        """[B, C, H, W], from 0 to 255, to [B, K, D]."""
        heat = self.heat(pixels / 255)
        odds = heat.flatten(2).softmax(dim=2).reshape(heat.shape)
        rows, columns = (torch.linspace(-3, 3, side, device=pixels.device) for side in heat.shape[2:])
        means = torch.cat([odds[:, ::2].sum(dim=3) @ rows, odds[:, 1::2].sum(dim=2) @ columns], dim=1)
        return means.unflatten(1, self.shape)
