"""The graph network of Kipf, van der Pol and Welling (2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.models.layers import FullPrecisionLinear, paper_mlp
from cswm_rl.models.spec import ModelSpec


class PaperTransition(nn.Module):
    """Each slot sums a message from every other, and predicts its own change from that sum and its action."""

    others: Tensor

    capturable = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        hidden, count, (size, action_width, outputs) = spec.hidden_dim, spec.num_objects, spec.transition_widths
        self.edge = paper_mlp(2 * size, hidden, nn.Linear(hidden, hidden))
        self.node = paper_mlp(size + action_width + hidden, hidden, FullPrecisionLinear(hidden, outputs))
        others = (torch.arange(count)[:, None] + torch.arange(1, count)) % count
        self.register_buffer("others", others, persistent=False)

    def forward(self, slots: Tensor, actions: Tensor) -> Tensor:
        senders = slots.index_select(1, self.others.flatten()).unflatten(1, self.others.shape)
        hidden = torch.cat([slots[:, :, None].expand_as(senders), senders], dim=3).flatten(0, 2)
        *layers, last = self.edge
        for layer in layers:
            hidden = layer(hidden)
        # The last layer is linear, so it can follow the sum, and then runs once a slot and not once a pair.
        weight, bias = last.parameters()
        messages = F.linear(hidden.unflatten(0, senders.shape[:3]).sum(dim=2), weight, bias * self.others.shape[1])
        nodes = torch.cat([slots.to(messages), actions.to(messages), messages], dim=2)
        return torch.unflatten(self.node(nodes.flatten(0, 1)), 0, slots.shape[:2])
