"""Places as a network's input."""

import math

import torch
from torch import Tensor


def waves(places: Tensor, octaves: int) -> Tensor:
    """``[..., 4 * octaves]`` sines and cosines. The longest wave spans the frame twice."""
    angles = (places[..., None] * (math.pi / 2 * 2 ** torch.arange(octaves, device=places.device))).flatten(-2)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)
