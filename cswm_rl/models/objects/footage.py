"""What a finder learns from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from cswm_envs.palette import colours_of, learn_palette, nearest_colours
from cswm_rl.models.objects.control import learn_control
from cswm_rl.models.objects.finder import Finder
from cswm_rl.models.objects.kinds import learn_kinds, learn_seats
from cswm_rl.models.objects.paths import Paths
from cswm_rl.models.objects.scenery import learn_rules

CLIPS, STILLS, PALETTE_STILLS, BLOCK_CLIPS = 6000, 1200, 300, 128


@dataclass(frozen=True)
class Footage:
    """Clips of three frames in a row, in random order."""

    read: Callable[[NDArray[np.int64]], NDArray[np.uint8]]
    """Gives the ``[..., C, H, W]`` frames at some rows."""
    rows: NDArray[np.int64]
    """[clips, 3]."""
    actions: Tensor | None = None
    """[clips, 3, A]: the vectors that led to each frame."""
    palette: str | None = None
    """Set if the frames are numbers in one."""

    def numbers(self, finder: Finder, rows: NDArray[np.int64]) -> Tensor:
        blocks = (
            torch.from_numpy(self.read(block)) for block in np.array_split(rows.ravel(), 1 + rows.size // BLOCK_CLIPS)
        )
        frames = torch.cat([block[:, 0] if self.palette else finder.numbered(block) for block in blocks])
        return frames.unflatten(0, rows.shape)  # type: ignore[no-any-return]


def learn_to_find(finder: Finder, footage: Footage) -> Paths:
    palette = footage.palette or learn_palette(footage.read(footage.rows[:PALETTE_STILLS, 0]))
    colours = torch.from_numpy(colours_of(palette))
    finder.colours, finder.numbers = (
        F.pad(colours, (0, 0, 0, len(finder.colours) - len(colours))),
        torch.tensor(nearest_colours(palette)),
    )
    stills = footage.numbers(finder, footage.rows[:STILLS, 0]).numpy()
    for name, table in learn_rules(stills, finder.colours.numpy())._asdict().items():
        setattr(finder, name, torch.from_numpy(table))
    parts = []
    for first in range(0, len(footage.rows), BLOCK_CLIPS):
        seen = finder.sightings(footage.numbers(finder, footage.rows[first : first + BLOCK_CLIPS]))
        parts.append(Paths.of(seen, finder.side, first))
    paths = Paths.joined(parts)
    if len(paths.clips):
        learn_kinds(finder, paths, len(footage.rows))
        if footage.actions is not None:
            learn_control(finder, paths, footage.actions)
        learn_seats(finder, paths, len(footage.rows))
    return paths
