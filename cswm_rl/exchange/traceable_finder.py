"""The finder in PyTorch's own operations, since an exported program can call no others. A test holds the two equal."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from cswm_envs.palette import BITS, SHIFT
from cswm_rl.exchange.traceable_regions import dense_regions
from cswm_rl.models.objects import sightings as units
from cswm_rl.models.objects.finder import SPARE_REGIONS, Finder
from cswm_rl.models.objects.layout import COLUMNS, HISTORY, KIND, KINDS, PLACE, PRESENT, STEADY_TRAITS, pick
from cswm_rl.models.objects.measuring import BANDS, FLICKER_LEEWAY, LEEWAY, MOST_GONE, ROWS, SURGE
from cswm_rl.models.objects.regions import AREA, BOTTOM, LEFT, RED, RIGHT, SUM_X, SUM_XY, SUM_Y, TOP

NEVER = 2.0**30


class Sightings(NamedTuple):
    """Of ``[..., N]`` regions. Lengths are in the frame's pixels."""

    present: Tensor
    centres: Tensor
    sizes: Tensor
    traits: Tensor

    def of_frame(self, number: int) -> "Sightings":
        return Sightings(*(each[:, number] for each in self))


def sightings_of(table: Tensor) -> Sightings:
    table = table.double()
    corners, area = table[..., LEFT : TOP + 1], table[..., AREA, None]
    sizes, pixels = (table[..., RIGHT : BOTTOM + 1] - corners).clamp(min=1), area.clamp(min=1)
    centres, sums = corners + sizes / 2, table[..., SUM_X : SUM_Y + 1]
    box = sizes.prod(dim=-1, keepdim=True)
    slant = (table[..., SUM_XY, None] * area - sums.prod(dim=-1, keepdim=True)) / (pixels * pixels) / box
    lean = (sums / pixels + 0.5 - centres) / sizes
    colour, scale = table[..., RED:] / pixels * units.COLOUR_UNITS, (sizes + 1).log2() * units.SIZE_UNITS
    shape = [area / box * units.FILL_UNITS, lean * units.LEAN_UNITS, slant * units.SLANT_UNITS]
    within = [
        (centres[..., axis, None] - centres[..., None, :, axis]).abs() <= sizes[..., None, :, axis] / 2
        for axis in (0, 1)
    ]
    inside = (within[0] & within[1] & (area.mT > 2 * area)).any(dim=-1)
    return Sightings((area[..., 0] > 0) & ~inside, centres, sizes, torch.cat([colour, scale, *shape], dim=-1).round())


def matched(newer: Sightings, older: Sightings, side: int) -> tuple[Tensor, Tensor]:
    """For each newer region, the older one that is nearest in place and traits, and whether they are one object."""
    ours, theirs = (
        torch.cat([(each.centres * (units.PLACE_UNITS / side)).round(), each.traits[..., :STEADY_TRAITS]], dim=-1)
        for each in (newer, older)
    )
    lengths = [(each.square().sum(dim=2) + NEVER * ~seen.present) for each, seen in ((ours, newer), (theirs, older))]
    costs = torch.baddbmm(lengths[0][..., None] + lengths[1][:, None], ours, theirs.mT, alpha=-2)
    least, partners = costs.min(dim=2)
    mutual = costs.min(dim=1).indices.gather(1, partners) == torch.arange(costs.shape[1], device=costs.device)
    alike = (ours - pick(theirs, partners))[..., 2:].square().sum(dim=2) <= units.LEAST_ALIKE
    return partners, mutual & alike & (least <= units.FARTHEST)


class TraceableFinder(Finder):
    def __init__(self, finder: Finder) -> None:
        super().__init__(
            (finder.background.shape[0], finder.background.shape[1]), len(finder.moved_kinds), finder.limit
        )
        self.load_state_dict(finder.state_dict())

    def numbered(self, frames: Tensor) -> Tensor:
        red, green, blue = (frames.expand(-1, 3, -1, -1).int() // 2**SHIFT).unbind(1)
        return self.numbers[(red * 2**BITS + green) * 2**BITS + blue]

    def forward(self, frames: Tensor) -> Tensor:
        return self.seated(*self._unseated(frames)).float()

    def _unseated(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """The newest frame's regions and those of the frame before that flicker, and each kind's earlier counts."""
        rules = (self.colours, self.background, self.scenery, self.reaches)
        table = dense_regions(frames.flatten(0, 1), *rules, self.limit + SPARE_REGIONS)
        seen, typical = sightings_of(table.unflatten(0, (-1, frames.shape[1]))), self.look_traits.double()
        looks = F.linear(seen.traits, typical, typical.square().sum(dim=1) / -2).argmax(dim=-1)
        kinds = self.look_kinds[looks]
        seen = seen._replace(present=seen.present & (kinds > 0))
        newer, older, drifts, flickers = seen.of_frame(-1), seen.of_frame(-2), self.drifts[looks], self.flickers[looks]

        def back(later: int) -> tuple[Tensor, Tensor, Tensor]:
            """Partners in the frame before, whether they are real, and the velocities that follow."""
            ours, theirs = seen.of_frame(later), seen.of_frame(later - 1)
            partners, same = matched(ours, theirs, self.side)
            moves = ours.centres - pick(theirs.centres, partners)
            paces = self.paces[kinds[:, later]]
            speeds = (
                (SURGE * paces.double() + LEEWAY).where(paces > 0, NEVER).where(~flickers[:, later], FLICKER_LEEWAY)
            )
            same = same & ((moves - drifts[:, later]).abs().amax(dim=2) <= speeds)
            return partners, same, moves.where(same[..., None], drifts[:, later])

        partners, same, moves = back(-1)
        followed = torch.zeros_like(partners).scatter_add(1, partners, same.long()) > 0
        twice, changes = torch.zeros_like(same), torch.zeros_like(moves)
        turned, turned_before = same & (looks[:, -1] != looks[:, -2].gather(1, partners)), twice
        if frames.shape[1] > 2:
            further, same_before, earlier = back(-2)
            twice = same & same_before.gather(1, partners)
            turned_before = twice & (looks[:, -2] != looks[:, 0].gather(1, further)).gather(1, partners)
            changes = (moves - pick(earlier, partners)) * twice[..., None]
        if frames.shape[1] > 2:
            across, bridged = matched(newer, seen.of_frame(0), self.side)
            leaps = (newer.centres - pick(seen.centres[:, 0], across)) / 2
            bridged = (
                bridged
                & flickers[:, -1]
                & ~same
                & ((leaps.abs() - drifts[:, -1].abs()).abs().amax(dim=2) <= FLICKER_LEEWAY)
            )
            moves = leaps.where(bridged[..., None], moves)
            twice = twice | bridged
        present = torch.cat([newer.present, older.present & ~followed & flickers[:, -2]], dim=1)
        centres = torch.cat([newer.centres, older.centres + drifts[:, -2]], dim=1)
        motion = torch.cat(
            [torch.cat([moves, changes, same[..., None], twice[..., None]], dim=2), F.pad(drifts[:, -2], (0, 4))], dim=1
        )
        counts = moves.new_zeros(*kinds.shape[:2], KINDS).scatter_add(2, kinds, seen.present.double())
        sizes, traits, kinds, looks = (
            torch.cat([each[:, -1], each[:, -2]], dim=1) for each in (seen.sizes, seen.traits, kinds, looks)
        )
        turns = F.pad(torch.stack([turned, turned_before], dim=2), (0, 0, 0, same.shape[1]))
        marks = torch.stack([self._controlled(present, centres, kinds, looks), kinds, looks], dim=2)
        found = (
            torch.cat([present[..., None], centres, sizes, motion, marks, traits, turns], dim=2) * present[..., None]
        )
        return found, F.pad(counts[:, :-1].flip(1).mT, (0, 3 - frames.shape[1]))

    def _controlled(self, present: Tensor, centres: Tensor, kinds: Tensor, looks: Tensor) -> Tensor:
        column, row = (centres * (BANDS / self.side)).long().clamp(0, BANDS - 1).unbind(2)
        merit = (
            self.control_by_look[looks] + self.control_by_band[kinds, 0, column] + self.control_by_band[kinds, 1, row]
        )
        own = (kinds[:, None] == torch.arange(KINDS, device=kinds.device)[:, None]) & present[:, None]
        best = merit[:, None].where(own, -NEVER).max(dim=2).indices.gather(1, kinds)
        return (best == torch.arange(kinds.shape[1], device=kinds.device)) & (self.control[kinds] > 0)

    def seated(self, found: Tensor, earlier_counts: Tensor) -> Tensor:
        limit = self.limit
        owners = found[..., KIND, None].long().expand(-1, -1, 2)
        gone = earlier_counts.scatter_add(1, owners, -found[..., HISTORY]).clamp(0, MOST_GONE)
        found = torch.cat([found, self.vacancies + F.pad(gone, (HISTORY.start, COLUMNS - HISTORY.stop))], dim=1)
        kinds, absent, (x, y) = found[..., KIND].long(), found[..., PRESENT] == 0, found[..., PLACE].unbind(2)
        reading = ((y * (ROWS / self.side)).long() * 4 * self.side + (2 * x).long()).clamp(0, 2**20 - 1)
        order = ((2 * kinds + absent) * 2**20 + reading).argsort(dim=1, stable=True)
        kinds, absent = kinds.gather(1, order), absent.gather(1, order)
        counts = kinds.new_zeros(kinds.shape[0], KINDS).scatter_add(1, kinds, torch.ones_like(kinds))
        ranks = torch.arange(kinds.shape[1], device=kinds.device) - (counts.cumsum(1) - counts).gather(1, kinds)
        at_home = ranks < self.seats[kinds]
        seats = ((self.seats.cumsum(0) - self.seats)[kinds] + ranks).where(at_home, limit)
        taken = kinds.new_zeros(kinds.shape[0], limit + 1).scatter(1, seats, 1)[:, :limit]
        free = F.pad(limit - 1 - taken.flip(1).argsort(dim=1, stable=True), (0, 1), value=limit)
        guests = ~at_home & ~absent
        turns = (guests.cumsum(1) - 1).clamp(0, limit)
        seats = free.gather(1, turns).where(guests & (turns < limit - taken.sum(1, keepdim=True)), seats)
        sources = kinds.new_full((kinds.shape[0], limit + 1), kinds.shape[1]).scatter(1, seats, order)[:, :limit]
        return pick(F.pad(found, (0, 0, 0, 1)), sources)
