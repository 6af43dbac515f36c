"""A relational transition whose weights all objects share."""

from dataclasses import dataclass
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.models.layers import FullPrecisionLinear
from cswm_rl.models.objects.finder import Finder
from cswm_rl.models.objects.layout import (
    CONTROLLED,
    HISTORY,
    KINDS,
    MEASURED,
    MOTION,
    PLACE,
    PRESENT,
    SIZE,
    VELOCITY,
    VELOCITY_UNITS,
    kinds_of,
    occupied_first,
    pick,
)
from cswm_rl.models.objects.places import waves
from cswm_rl.models.spec import ModelSpec

OCTAVES, CELLS, CELL_WIDTH, PUSH_WIDTH = 7, 52, 16, 8
NEAR, MIDDLING, SLOW = 24.0, 5.0, 4.0
"""Magnify small offsets and velocities."""
SUREST, STAYING = 7.0, 3.0  # Logits of presence.
SLOWEST, FASTEST = 0.5, VELOCITY_UNITS / 3
TIE_BREAK = (1e-3, 3.1e-4)  # Neighbours that are equally far must not be chosen by their order.
OUTPUTS = (1, 2, 2, 1, 2, 2, 2)


def _offset_features(offsets: Tensor) -> Tensor:
    scaled = torch.cat([NEAR * offsets, MIDDLING * offsets], dim=-1).tanh()
    return torch.cat([scaled, scaled.abs()], dim=-1)


class ObjectTransition(nn.Module):
    """An object hears from its nearest neighbours, from the controlled object and from the whole scene.

    Each of those is a maximum or a mean, so neither the order nor the number of objects matters. An absent object or a
    vacancy is advanced too, and may appear where it was, beside the controlled object, or at a place of its own.
    An object's appearance doubles as its memory.
    """

    paces: Tensor
    """How far each kind usually moves, when it does."""

    @dataclass(frozen=True)
    class Options:
        neighbours: Annotated[int, Meta(ge=1, le=64)] = 4
        message_dim: Annotated[int, Meta(ge=1, le=1024)] = 32

    def __init__(self, spec: ModelSpec, options: Options) -> None:
        super().__init__()
        hidden, message, self._neighbours = spec.hidden_dim, options.message_dim, options.neighbours
        self._deep = spec.stack > 2
        self._outputs = [*OUTPUTS, *[spec.embedding_dim - MEASURED] * 2]
        self.register_buffer("paces", torch.ones(KINDS))
        self.kinds = nn.Parameter(torch.randn(KINDS, hidden) / 2)
        self.cells = nn.Parameter(torch.zeros(CELLS**2, CELL_WIDTH))
        """What the background does to an object there."""
        self.pushes = nn.Parameter(torch.randn(spec.action_dim, KINDS * PUSH_WIDTH) / 10)
        """What each action does to each kind."""
        self.read = nn.Linear(spec.embedding_dim + 4 + 4 * OCTAVES + CELL_WIDTH + PUSH_WIDTH + 8 + MOTION, hidden)
        self.ends = nn.Linear(hidden, 4 * message)
        self.read_offset, self.message = nn.Linear(8, message), nn.Linear(message, message)
        self.gather, self.refine = nn.Linear(hidden + 2 * message, hidden), nn.Linear(hidden, hidden)
        self.last = FullPrecisionLinear(hidden, sum(self._outputs))
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def adapt(self, finder: Finder) -> None:
        self.paces = (finder.paces * VELOCITY_UNITS / finder.side).clamp(min=SLOWEST)

    def forward(self, slots: Tensor, actions: Tensor) -> Tensor:
        occupied, order = occupied_first(slots)
        changes = self._changes(occupied, actions[:, 0])
        return torch.zeros_like(slots).scatter(1, order[..., None].expand_as(changes), changes)

    def _messages(self, places: Tensor, present: Tensor, heeds: Tensor, receivers: Tensor, senders: Tensor) -> Tensor:
        batch, count = present.shape
        others = present[:, None] & ~torch.eye(count, dtype=torch.bool, device=places.device)
        x, y = (axis[:, None] - axis[..., None] for axis in places.unbind(2))
        distances, nearest = (
            ((x + TIE_BREAK[0]).square() + (y + TIE_BREAK[1]).square())
            .where(others, torch.inf)
            .topk(min(self._neighbours, max(1, count - 1)), largest=False, sorted=False)
        )
        offsets = torch.stack([x.gather(2, nearest), y.gather(2, nearest)], dim=3)
        heard = senders.flatten(0, 1).index_select(
            0, (nearest + count * torch.arange(batch, device=x.device)[:, None, None]).flatten()
        )
        edges = receivers[:, :, None] + heard.view(*nearest.shape, -1)
        # The product lets an object heed only what lies in its way.
        edges = edges.addcmul(self.read_offset(_offset_features(offsets)), 1 + heeds[:, :, None])
        return (self.message(F.relu(edges)) * distances.isfinite()[..., None]).max(dim=2).values.relu()  # type: ignore[no-any-return]

    def _changes(self, slots: Tensor, actions: Tensor) -> Tensor:
        measured, kinds = slots[..., :MEASURED].detach().clamp(-FASTEST, FASTEST), kinds_of(slots)
        places, present = measured[..., PLACE], measured[..., PRESENT] > 0.5
        players = measured[..., CONTROLLED, None] * present[..., None]
        player = (players * measured[..., :MOTION]).sum(dim=1, keepdim=True) / players.sum(dim=1, keepdim=True).clamp(
            min=1
        )
        player = player * (players.sum(dim=1, keepdim=True) < 1.5)  # Several give no one point of view.
        column, row = ((places + 1) * (CELLS / 2)).long().clamp(0, CELLS - 1).unbind(2)
        pushes = pick((actions @ self.pushes).view(-1, KINDS, PUSH_WIDTH), kinds).float()
        inputs = [
            measured,
            slots[..., MEASURED:],
            (SLOW * measured[..., VELOCITY.start : MOTION]).tanh(),
            waves(places, OCTAVES),
            F.embedding(row * CELLS + column, self.cells),
            pushes,
            _offset_features(player[..., PLACE] - places) * player[..., PRESENT, None],
            player.expand(-1, slots.shape[1], -1),
        ]
        own = F.silu(self.read(torch.cat(inputs, dim=2)) + F.embedding(kinds, self.kinds.to(self.read.weight)))
        heeds, receivers, senders, told = self.ends(own).chunk(4, dim=2)
        scene = (told * present[..., None]).max(dim=1, keepdim=True).values.relu().expand_as(told)
        hidden = F.silu(
            self.gather(torch.cat([own, self._messages(places, present, heeds, receivers, senders), scene], dim=2))
        )
        outputs = self.last(hidden + F.silu(self.refine(hidden)))
        logit, kept, step, heeded, growth, follow, start, renewal, memory = outputs.split(self._outputs, dim=2)

        here = present[..., None]
        driven = (step + (1 + heeded) * pushes[..., :2]) * self.paces[kinds][..., None]
        velocity = ((0.5 + kept.tanh()) * slots[..., VELOCITY] * here + driven).clamp(-FASTEST, FASTEST)
        arrival = (
            places
            + (follow - STAYING).sigmoid() * (player[..., PLACE] - places) * player[..., PRESENT, None]
            + start / 4
        )
        place = (slots[..., PLACE] + velocity * (2 / VELOCITY_UNITS)).where(here, arrival)
        presence = (SUREST * ((logit + STAYING * (2 * here - 1)) / SUREST).tanh()).sigmoid()
        following = torch.cat(
            [presence, place, slots[..., SIZE] + growth.tanh() / 2, velocity, (velocity - slots[..., VELOCITY]) * here],
            dim=2,
        )
        history = torch.stack([measured[..., PRESENT], measured[..., HISTORY.start] * self._deep], dim=2)
        marks = F.pad(history - slots[..., HISTORY], (0, MEASURED - HISTORY.stop))
        changes = [
            following - slots[..., :MOTION],
            marks,
            renewal.sigmoid() * (memory.tanh() - slots[..., MEASURED:]),
        ]
        return torch.cat(changes, dim=2) * (kinds > 0)[..., None]
