"""Objects as they lie from the one that the actions control."""

from dataclasses import dataclass
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_envs.errors import InputError
from cswm_rl.models.objects.layout import (
    CONTROLLED,
    KINDS,
    MOTION,
    PLACE,
    PRESENT,
    SIZE,
    VELOCITY,
    kinds_of,
    occupied_first,
    pick,
)
from cswm_rl.models.objects.places import waves
from cswm_rl.models.spec import ModelSpec

FINE = 0.06
"""Offsets are magnified within this many of a slot's units, and shrunk beyond."""
WIDEST = 4.0  # What the whole frame then spans.


class ObjectReadout(nn.Module):
    """The controlled object, the nearest of each common kind, and a map of all that is fine nearby and coarse far off.

    Where there is no one controlled object, the middle of the frame takes its place.
    """

    @dataclass(frozen=True)
    class Options:
        kinds: Annotated[int, Meta(ge=0, lt=KINDS)] = 8
        cells: Annotated[int, Meta(ge=2, le=64)] = 9
        channels: Annotated[int, Meta(ge=1, le=256)] = 4
        width: Annotated[int, Meta(ge=1, le=4096)] = 32

    def __init__(self, spec: ModelSpec, options: Options) -> None:
        super().__init__()
        if not spec.has_objects:
            raise InputError(f"The slots of the {spec.encoder} encoder are not objects. Use --readout flat.")
        self._options = options
        self.kinds = nn.Parameter(torch.randn(KINDS, options.width))
        self.read, self.mark = nn.Linear(spec.embedding_dim, options.width), nn.Linear(options.width, options.channels)

    def forward(self, slots: Tensor) -> Tensor:
        options, slots = self._options, occupied_first(slots)[0]
        kinds, present, players = kinds_of(slots), slots[..., PRESENT, None], slots[..., CONTROLLED, None]
        players = players * (players.sum(dim=1, keepdim=True) < 1.5)
        player = (players * slots[..., :MOTION]).sum(dim=1)
        offsets, others = ((slots[..., PLACE] - player[:, None, PLACE]) / FINE).asinh(), present * (1 - players)

        wanted = kinds[:, None] == torch.arange(1, 1 + options.kinds, device=kinds.device)[:, None]
        distances, nearest = offsets.norm(dim=2)[:, None].where(wanted & (others.mT > 0), torch.inf).min(dim=2)
        exact = torch.cat([present, offsets / 2, slots[..., PLACE], slots[..., SIZE.start : VELOCITY.stop]], dim=2)
        exact = pick(exact, nearest) * distances.isfinite()[..., None]

        marks = self.mark(F.relu(self.read(slots) + F.embedding(kinds, self.kinds))) * others
        cells = (offsets / WIDEST + 1).clamp(0, 2) * ((options.cells - 1) / 2)
        across, down = (
            (1 - (cells[..., None] - torch.arange(options.cells, device=kinds.device)).abs()).relu().unbind(2)
        )
        grid = down.mT @ (across[..., None] * marks[:, :, None]).flatten(2)
        return torch.cat([player, waves(player[:, PLACE], 3), exact.flatten(1), grid.flatten(1).asinh()], dim=1)
