"""A transition: ``PYTHONPATH=examples/parts cswm-train --transition own_transition:SharedContext``."""

from dataclasses import dataclass

import torch
from torch import nn


class SharedContext(nn.Module):
    """One MLP moves each slot, from the slot, its action and the mean of all slots."""

    @dataclass(frozen=True)
    class Options:
        use_context: bool = True

    def __init__(self, spec, options):
        super().__init__()
        self.use_context = options.use_context
        state, action, change = spec.transition_widths
        self.mlp = nn.Sequential(
            nn.Linear(2 * state + action, spec.hidden_dim), nn.ReLU(), nn.Linear(spec.hidden_dim, change)
        )

    def forward(self, slots, actions):
        """[B, K, D] slots and [B, K, A] actions to the [B, K, D] change of each slot."""
        context = slots.mean(dim=1, keepdim=True).expand_as(slots) * self.use_context
        return self.mlp(torch.cat([slots, actions, context], dim=2))
