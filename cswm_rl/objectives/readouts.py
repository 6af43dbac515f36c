"""Linear read-outs that shape the slots. Being linear, they are met only if positions are linear in the slots."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.data.batches import Batch
from cswm_rl.models.spec import ModelSpec

ACTION_GAIN = 3.0
MOTION_GAIN = 3.0
PROFILE_SPACING = 4
LEAST_SPREAD = 0.1  # Of the mean spread, so that rows in which little happens are not magnified without bound.


class ActionReadout(nn.Module):
    """The change in the slots over a window must add up the actions taken, which finds what the agent moves."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(spec.num_objects * spec.embedding_dim, spec.actions.size))

    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        """For flat ``[B, T + 1, K * D]`` states, and ``[B, T, A]`` action vectors."""
        pushes = actions - actions.mean(dim=(0, 1))
        totals = F.pad(pushes.cumsum(dim=1), (0, 0, 1, 0)) / (pushes.square().mean().sqrt() + 1e-6)
        errors = ACTION_GAIN * states @ self.weight - totals
        return (errors - errors.mean(dim=1, keepdim=True)).abs().mean()


class ProfileReadout(nn.Module):
    """The slots must give the mean colour and motion of each row and column, and so keep what never helps to rank."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        channels, height, width = spec.observation_shape
        outputs = (channels // spec.stack + 1) * (height + width)
        self.weight = nn.Parameter(torch.zeros(spec.num_objects * spec.embedding_dim, outputs))

    def forward(self, states: Tensor, batch: Batch) -> Tensor:
        rows = batch.rows[:, 1::PROFILE_SPACING].flatten()
        frames, earlier = batch.feed.frames(rows).float(), batch.feed.frames(rows - 1).float()
        motion = MOTION_GAIN * earlier.sub_(frames).abs_().mean(dim=1, keepdim=True)
        profiles = torch.cat([image.mean(dim=axis).flatten(1) for image in (frames, motion) for axis in (2, 3)], dim=1)
        spread, mean = torch.std_mean(profiles, dim=0)
        targets = (profiles - mean) / (spread + LEAST_SPREAD * spread.mean() + 1e-6)
        return F.mse_loss(states[:, 1::PROFILE_SPACING].flatten(0, 1) @ self.weight, targets)
