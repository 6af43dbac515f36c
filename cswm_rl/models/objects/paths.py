"""Regions followed back over three frames."""

from dataclasses import dataclass, fields
from functools import cached_property

import torch
from torch import Tensor

from cswm_rl.models.objects.layout import MEASURED, PLACE, PRESENT, SIZE, TURNED, pick
from cswm_rl.models.objects.sightings import Rows, partners_of

SMOOTH_PIXELS = 1.5


@dataclass(frozen=True)
class Paths:
    """A row for each region in the last frame of a clip."""

    clips: Tensor
    places: Tensor
    """Among its frame's regions."""
    centres: Tensor
    sizes: Tensor
    traits: Tensor
    followed: Tensor
    """Whether it was found in the frame before, which the next three are of."""
    moves: Tensor
    growth: Tensor
    earlier_traits: Tensor
    followed_twice: Tensor
    earlier_moves: Tensor
    bridged: Tensor
    """Whether it was found in the first frame alone."""
    drifts: Tensor
    """Its velocity since then."""

    @classmethod
    def of(cls, seen: Rows, side: int, first_clip: int) -> "Paths":
        back, further, across = (
            torch.from_numpy(partners_of(seen[a], seen[b], side)) for a, b in ((2, 1), (1, 0), (2, 0))
        )
        first, middle, last = torch.from_numpy(seen)
        before, followed = pick(middle, back.clamp(min=0)), back >= 0
        earlier_moves = (middle - pick(first, further.clamp(min=0)))[..., PLACE]
        columns = (
            last[..., PLACE],
            last[..., SIZE],
            last[..., MEASURED:TURNED],
            followed,
            (last - before)[..., PLACE],
            (last - before)[..., SIZE],
            before[..., MEASURED:TURNED],
            followed & (further.gather(1, back.clamp(min=0)) >= 0),
            pick(earlier_moves, back.clamp(min=0)),
            (across >= 0) & ~followed,
            (last - pick(first, across.clamp(min=0)))[..., PLACE] / 2,
        )
        clips, places = last[..., PRESENT].nonzero(as_tuple=True)
        return cls(first_clip + clips, places, *(column[clips, places] for column in columns))

    @classmethod
    def joined(cls, parts: list["Paths"]) -> "Paths":
        return cls(*(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @cached_property
    def moved(self) -> Tensor:
        """Not just grown or shrunk."""
        return self.followed & (self.moves.abs() - self.growth.abs() / 2 >= 1).any(dim=1)

    @cached_property
    def travelled(self) -> Tensor:
        return (
            self.moved
            & self.followed_twice
            & ((self.moves - self.earlier_moves).square().sum(dim=1) <= SMOOTH_PIXELS**2)
        )
