"""The paper's model as straightforward PyTorch: the baseline for speed, and the oracle for the fast paths."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.models.spec import ModelSpec


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    layers = nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.LayerNorm(hidden), nn.ReLU()
    return nn.Sequential(*layers, nn.Linear(hidden, outputs))


def _extractor(name: str, inputs: int, width: int, slots: int) -> list[nn.Module]:
    if name == "small":
        return [nn.Conv2d(inputs, width, 10, 10), nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, slots, 1)]
    if name == "medium":
        return [nn.Conv2d(inputs, width, 9, 1, 4), nn.BatchNorm2d(width), nn.LeakyReLU(), nn.Conv2d(width, slots, 5, 5)]
    layers: list[nn.Module] = []
    for channels in (inputs, width, width):
        layers += [nn.Conv2d(channels, width, 3, 1, 1), nn.BatchNorm2d(width), nn.ReLU()]
    return [*layers, nn.Conv2d(width, slots, 3, 1, 1)]


class PlainModel(nn.Module):
    """Takes pixels from 0 to 1, and discrete actions that are copied to every slot or ignored."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        hidden, size, self.slots = spec.hidden_dim, spec.embedding_dim, spec.num_objects
        self.actions = 0 if spec.action_mode == "ignored" else spec.actions.size
        self.extractor = nn.Sequential(*_extractor(spec.encoder, spec.observation_shape[0], hidden // 16, self.slots))
        with torch.no_grad():
            cells = self.extractor.eval()(torch.zeros(1, *spec.observation_shape))[0, 0].numel()
        self.encoder = _mlp(cells, hidden, size)
        self.edge = _mlp(2 * size, hidden, hidden)
        self.node = _mlp(size + self.actions + hidden, hidden, size)
        self.register_buffer("pairs", (1 - torch.eye(self.slots)).nonzero(), persistent=False)
        self.train()

    def encode(self, images: Tensor) -> Tensor:
        return torch.as_tensor(self.encoder(self.extractor(images).sigmoid().flatten(2).contiguous()))

    def predict(self, slots: Tensor, actions: Tensor) -> Tensor:
        messages = self.edge(slots[:, self.get_buffer("pairs")].flatten(2))
        parts = [slots, messages.unflatten(1, (self.slots, self.slots - 1)).sum(dim=2)]
        if self.actions:
            parts.insert(1, F.one_hot(actions, self.actions).to(slots)[:, None].expand(-1, self.slots, -1))
        return slots + torch.as_tensor(self.node(torch.cat(parts, dim=2)))

    def loss(self, images: Tensor, actions: Tensor, next_images: Tensor, shuffle: Tensor) -> Tensor:
        slots, following = self.encode(images), self.encode(next_images)
        pull = 2 * (self.predict(slots, actions) - following).square().sum(dim=2).mean()
        return pull + (1 - 2 * (slots - slots[shuffle]).square().sum(dim=2).mean(dim=1)).relu().mean()
