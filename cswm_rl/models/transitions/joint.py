"""A relational transition model that is cheap enough to train on ten-step rollouts."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.models.spec import ModelSpec


class JointTransition(nn.Module):
    """Every ordered pair of slots exchanges a message. One network then updates all slots from their messages.

    Keypoint slots play fixed roles, so each has weights of its own, and the model is not permutation-equivariant.
    """

    capturable = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        hidden, count, (inputs, actions, outputs) = spec.hidden_dim, spec.num_objects, spec.transition_widths
        message = max(1, hidden // 16)
        self._action_sets = count if spec.action_mode == "factored" else 1
        from_slot = torch.randn(count, inputs, 2 * message) * 0.5 / inputs**0.5
        self.read = nn.Parameter(torch.cat([from_slot, torch.randn(count, actions, 2 * message) * 0.3], dim=1))
        self.role = nn.Parameter(torch.randn(count, 1, 2 * message) * 0.3)
        self.write = nn.Parameter(torch.zeros(count, message, outputs))
        gather = nn.Linear(count * (inputs + message) + self._action_sets * actions, hidden)
        self.body = nn.Sequential(gather, nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU())
        self.refine = nn.Linear(hidden, hidden)
        self.last = nn.Linear(hidden, count * outputs)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, slots: Tensor, actions: Tensor) -> Tensor:
        ends = torch.baddbmm(self.role, torch.cat([slots, actions], dim=2).transpose(0, 1), self.read)
        receivers, senders = (half.contiguous() for half in ends.chunk(2, dim=2))
        messages = F.relu(receivers[:, None] + senders).mean(dim=1)
        parts = (slots, actions[:, : self._action_sets], messages.transpose(0, 1))
        hidden = self.body(torch.cat([part.flatten(1).to(messages) for part in parts], dim=1))
        shared = torch.unflatten(self.last(hidden + F.silu(self.refine(hidden))), 1, (slots.shape[1], -1))
        return shared + torch.bmm(messages, self.write).transpose(0, 1)
