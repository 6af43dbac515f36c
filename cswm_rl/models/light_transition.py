"""A small relational transition model, cheap enough to train on ten-step rollouts."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.models.spec import ModelSpec


class LightTransition(nn.Module):
    """One round of pairwise messages. Each slot has its own first and last layer, so slots can play roles."""

    def __init__(self, spec: ModelSpec, action_width: int) -> None:
        super().__init__()
        size, hidden, count = spec.embedding_dim, spec.hidden_dim, spec.num_objects
        message = max(1, hidden // 2)
        self.read = nn.Parameter(
            torch.cat(
                [
                    torch.randn(count, size, hidden) * 0.5 / size**0.5,
                    torch.randn(count, action_width, hidden) * 0.3,
                ],
                1,
            )
        )
        self.role = nn.Parameter(torch.randn(count, 1, hidden) * 0.3)
        self.edge = nn.Linear(hidden, 2 * message)
        self.node = nn.Linear(hidden + message, hidden)
        self.refine = nn.Linear(hidden, hidden)
        self.write = nn.Parameter(torch.zeros(count, hidden, size))

    def forward(self, slots: Tensor, actions: Tensor) -> Tensor:
        hidden = F.silu(torch.baddbmm(self.role, torch.cat([slots, actions], dim=2).transpose(0, 1), self.read))
        receivers, senders = self.edge(hidden).chunk(2, dim=2)
        messages = F.relu(receivers[:, None] + senders).mean(dim=1)
        hidden = F.silu(self.node(torch.cat([hidden, messages], dim=2)))
        return torch.bmm(hidden + F.silu(self.refine(hidden)), self.write).transpose(0, 1)
