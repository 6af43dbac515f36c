"""From a stack of frames to their objects. All that it knows is learned from data, without gradients."""

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from cswm_envs.palette import CODES, look_up
from cswm_rl.models.objects.layout import COLUMNS, KINDS, LOOKS, TRAITS
from cswm_rl.models.objects.measuring import BANDS, Knowledge, measure, seated
from cswm_rl.models.objects.regions import COLOURS, Rules, find_regions
from cswm_rl.models.objects.sightings import Rows, nearest_looks, sightings_of

SPARE_REGIONS = 32  # For those that turn out to be no objects.


class Finder(nn.Module):
    """Holds the tables of :class:`Rules` and :class:`Knowledge`. It stays on the CPU, wherever its model goes."""

    colours: Tensor
    numbers: Tensor
    """For each code of a colour, its number."""
    background: Tensor
    scenery: Tensor
    reaches: Tensor
    look_traits: Tensor
    look_kinds: Tensor
    flickers: Tensor
    drifts: Tensor
    paces: Tensor
    seats: Tensor
    vacancies: Tensor
    control: Tensor
    control_by_look: Tensor
    control_by_band: Tensor
    moved_kinds: Tensor
    """For each action, or number of a continuous one, the kind that it moves, or 0."""

    def __init__(self, size: tuple[int, int], actions: int, limit: int) -> None:
        super().__init__()
        self.side, self.limit, (height, width) = max(size), limit, size
        shapes: dict[torch.dtype, dict[str, tuple[int, ...]]] = {
            torch.uint8: {
                "colours": (COLOURS, 3),
                "numbers": (CODES,),
                "background": size,
                "scenery": (COLOURS, height, -(-width // 8)),
                "reaches": (COLOURS, COLOURS),
            },
            torch.bool: {"flickers": (LOOKS,)},
            torch.int64: {"look_kinds": (LOOKS,), "seats": (KINDS,), "moved_kinds": (actions,)},
            torch.float32: {
                "look_traits": (LOOKS, TRAITS),
                "vacancies": (KINDS, COLUMNS),
                "drifts": (LOOKS, 2),
                "paces": (KINDS,),
                "control": (KINDS,),
                "control_by_look": (LOOKS,),
                "control_by_band": (KINDS, 2, BANDS),
            },
        }
        for dtype, named in shapes.items():
            for name, shape in named.items():
                self.register_buffer(name, torch.zeros(shape, dtype=dtype))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        return self

    @property
    def rules(self) -> Rules:
        return Rules(*(getattr(self, name).numpy() for name in Rules._fields))

    @property
    def knowledge(self) -> Knowledge:
        return Knowledge(*(getattr(self, name).numpy() for name in Knowledge._fields))

    def numbered(self, frames: Tensor) -> Tensor:
        """uint8 ``[N, 1 or 3, H, W]`` colours as ``[N, H, W]`` numbers."""
        return torch.from_numpy(look_up(np.ascontiguousarray(frames.cpu()), self.numbers.numpy()))[:, 0]

    def sightings(self, frames: Tensor) -> Rows:
        """``[T, B, M, COLUMNS]``, from ``[B, T, H, W]`` numbers."""
        rows = sightings_of(find_regions(frames.flatten(0, 1).cpu().numpy(), self.rules, self.limit + SPARE_REGIONS))
        return np.ascontiguousarray(rows.reshape(*frames.shape[:2], *rows.shape[1:]).swapaxes(0, 1))

    def looks_of(self, traits: Tensor) -> Tensor:
        return torch.from_numpy(nearest_looks(traits.contiguous().numpy(), self.look_traits.numpy()))

    def forward(self, frames: Tensor) -> Tensor:
        """``[B, K, COLUMNS]``, in the frame's pixels, from ``[B, 2 or 3, H, W]`` numbers with the oldest first."""
        if not len(frames):
            return torch.zeros(0, self.limit, COLUMNS)
        return torch.from_numpy(measure(self.sightings(frames), self.knowledge, self.side, self.limit))

    def seated(self, rows: Tensor, earlier_counts: Tensor) -> Tensor:
        found, counts = (each.detach().cpu().contiguous().numpy() for each in (rows, earlier_counts))
        return torch.from_numpy(seated(found, counts, self.knowledge, self.side, self.limit)).to(rows.device)
