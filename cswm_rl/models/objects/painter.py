"""Drawing objects."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cswm_rl.models.objects.finder import SPARE_REGIONS, Finder
from cswm_rl.models.objects.layout import LOOK, LOOKS, PLACE, PRESENT, SIZE
from cswm_rl.models.objects.regions import BOTTOM, LEFT, label_regions
from cswm_rl.models.objects.sightings import sightings_of

SPRITE_SIDE = 32


def _stretched(image: NDArray[np.int16], height: int, width: int) -> NDArray[np.int16]:
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip((height, width), image.shape, strict=True)
    )
    return np.asarray(image[rows[:, None], columns])


def masks_of(finder: Finder, frames: Tensor, measured: Tensor) -> Tensor:
    """``[B, K, H, W]``: the pixels of the region in each object's box."""
    table, labels = label_regions(frames.cpu().numpy(), finder.rules, finder.limit + SPARE_REGIONS)
    seen, box = torch.from_numpy(sightings_of(table)), slice(PRESENT, SIZE.stop)
    same = (measured[:, :, None, box] == seen[:, None, :, box]).all(dim=3) & (measured[..., PRESENT, None] > 0)
    regions = same.byte().argmax(dim=2).where(same.any(dim=2), -2).short()
    return torch.from_numpy(labels)[:, None] == regions[..., None, None]


class Painter(nn.Module):
    sprites: Tensor
    """For each look, the numbers of its colours, and -1 where it is clear."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("sprites", torch.full((LOOKS, SPRITE_SIDE, SPRITE_SIDE), -1, dtype=torch.int16))

    def learn(self, finder: Finder, frames: Tensor, places: Tensor) -> None:
        """For each look, a frame that shows it, and the number of its region there."""
        table, labels = label_regions(frames.numpy(), finder.rules, finder.limit + SPARE_REGIONS)
        for look, place in enumerate(places.tolist()):
            left, top, right, bottom = table[look, place, LEFT : BOTTOM + 1]
            box = np.s_[look, top:bottom, left:right]
            sprite = np.where(labels[box] == place, frames.numpy()[box].astype(np.int16), -1)
            self.sprites[look] = torch.from_numpy(_stretched(sprite, SPRITE_SIDE, SPRITE_SIDE))

    def forward(self, finder: Finder, measured: Tensor) -> Tensor:
        """``[B, 3, H, W]``: each object's sprite, fitted to its box, on the usual background."""
        rules, sprites, objects = finder.rules, self.sprites.cpu().numpy(), measured.cpu().numpy()
        frames = np.repeat(rules.background[None], len(objects), axis=0)
        for number, slot in np.argwhere(objects[..., PRESENT] > 0):
            own = objects[number, slot]
            size = np.rint(own[SIZE]).clip(1, finder.side).astype(int)
            left, top = np.rint(own[PLACE] - size / 2).astype(int)
            sprite = _stretched(sprites[int(own[LOOK])], size[1], size[0])[max(0, -top) :, max(0, -left) :]
            window = frames[number, max(0, top) :, max(0, left) :][: sprite.shape[0], : sprite.shape[1]]
            sprite = sprite[: window.shape[0], : window.shape[1]]
            window[sprite >= 0] = sprite[sprite >= 0]
        return torch.from_numpy(rules.colours[frames]).permute(0, 3, 1, 2).contiguous()
