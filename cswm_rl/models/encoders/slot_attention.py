"""Slot Attention (Locatello et al., 2020), on the 2019 model's extractors."""

from dataclasses import dataclass
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.models.encoders.paper import PaperEncoder
from cswm_rl.models.layers import FullPrecisionLinear
from cswm_rl.models.spec import ModelSpec
from cswm_rl.runtime.patches import Observations


class SlotAttention(nn.Module):
    """Slots compete for ``[N, inputs, size]`` tokens.

    Each slot starts from a learned vector and not from noise, so it keeps its number from one frame to the next,
    which a transition's loss needs.
    """

    def __init__(self, token_size: int, slots: int, outputs: int, width: int, iterations: int) -> None:
        super().__init__()
        self._iterations = iterations
        self.initial = nn.Parameter(torch.randn(slots, width))
        self.keys_and_values = nn.Sequential(nn.LayerNorm(token_size), nn.Linear(token_size, 2 * width, bias=False))
        self.queries = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width, bias=False))
        self.update = nn.GRUCell(width, width)
        self.refine = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.last = FullPrecisionLinear(width, outputs)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The ``[N, K, D]`` slots, and the ``[N, K, inputs]`` share of each token that each won."""
        keys, values = self.keys_and_values(tokens).chunk(2, dim=2)
        slots = self.initial.expand(tokens.shape[0], -1, -1)
        for _ in range(self._iterations):
            shares = (self.queries(slots) @ keys.mT / keys.shape[2] ** 0.5).softmax(dim=1)
            means = F.normalize(shares + 1e-8, p=1, dim=2) @ values
            slots = self.update(means.flatten(0, 1).to(slots), slots.flatten(0, 1)).view(slots.shape).to(slots)
            slots = slots + self.refine(slots)
        return self.last(slots), shares


class SlotAttentionEncoder(PaperEncoder):
    """``maps`` and ``slots`` are where Luz (2020) tried it: on the K flattened maps in place of the MLP, and on the
    MLP's outputs. ``features`` is as it was designed: every place of a feature map, with a position embedding.
    """

    @dataclass(frozen=True)
    class Options:
        iterations: Annotated[int, Meta(ge=1, le=100)] = 3
        width: Annotated[int, Meta(ge=1, le=4096)] = 64

    def __init__(self, spec: ModelSpec, options: Options) -> None:
        self._tokens, width = spec.slot_attention, options.width
        super().__init__(spec, maps=width if self._tokens == "features" else spec.num_objects)
        self.patch_grid = None
        sizes = {"maps": self.map_shape[0] * self.map_shape[1], "slots": spec.embedding_dim, "features": width}
        self.attend = SlotAttention(
            sizes[self._tokens], spec.num_objects, spec.embedding_dim, width, options.iterations
        )
        if self._tokens != "slots":
            del self.mlp
        if self._tokens == "features":
            places = torch.cartesian_prod(*(torch.linspace(0, 1, side) for side in self.map_shape))
            self.register_buffer("edges", torch.cat([places, 1 - places], dim=1), persistent=False)
            self.position = nn.Linear(4, width)
            self.mix = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, observations: Observations) -> Tensor:
        assert isinstance(observations, Tensor)
        return self._attend(self._extract(observations).flatten(2))[0]

    def attention(self, pixels: Tensor) -> Tensor:
        maps = self._extract(pixels).flatten(2)
        shares = self._attend(maps)[1]
        return torch.unflatten(shares if self._tokens == "features" else shares @ maps, 2, self.map_shape)

    def _attend(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        if self._tokens == "features":
            return self.attend.forward(self.mix(maps.mT + self.position(self.edges)))
        return self.attend.forward(self._embed(maps) if self._tokens == "slots" else maps)
