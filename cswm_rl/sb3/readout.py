"""Turning slots into a policy's features."""

from typing import Any, Literal

import gymnasium as gym
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

Readout = Literal["flat", "set"]
SET_WIDTH = 64


class SetReadout(BaseFeaturesExtractor):
    """One MLP reads each slot, and the features are its outputs' mean and maximum, whatever the slots' order.

    It takes flat slots, so it is also the extractor for a :class:`VecSlots` env.
    """

    def __init__(self, observation_space: gym.Space[Any], slot_size: int) -> None:
        super().__init__(observation_space, 2 * SET_WIDTH)
        self._slot_size = slot_size
        self.per_slot = nn.Sequential(nn.Linear(slot_size, SET_WIDTH), nn.ReLU(), nn.Linear(SET_WIDTH, SET_WIDTH))

    def forward(self, slots: Tensor) -> Tensor:
        read = self.per_slot(slots.unflatten(1, (-1, self._slot_size)))
        return torch.cat([read.mean(dim=1), read.amax(dim=1)], dim=1)
