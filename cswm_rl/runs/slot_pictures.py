"""Pictures of where each slot looks."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.models.encoders.base import extras_of
from cswm_rl.models.world_model import WorldModel

DIMMED, HIGHLIGHT = 0.35, (0, 70, 130)


def as_rgb(frames: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """``[..., C, H, W]`` to ``[..., H, W, 3]``."""
    return np.moveaxis(frames[..., :3, :, :] if frames.shape[-3] % 3 == 0 else frames[..., [0] * 3, :, :], -3, -1)


def tiled(pictures: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """``[rows, columns, H, W, 3]`` as one image, with white lines between."""
    framed = np.pad(pictures, [(0, 0), (0, 0), (0, 1), (0, 1), (0, 0)], constant_values=255).swapaxes(1, 2)
    return framed.reshape(len(framed) * framed.shape[1], -1, 3)[:-1, :-1]


def slot_pictures(model: WorldModel, data: Trajectories, rows: Index) -> NDArray[np.uint8]:
    """``[N, 1 + K, H, W, 3]``: each frame, and then the frame under each slot's attention, scaled to its peak.

    An encoder that does not say where it looks gives the frames alone.
    """
    frames = as_rgb(data.frames[rows])[:, None]
    with torch.no_grad():
        maps = extras_of(model.encoder).attention(torch.from_numpy(data.observations(rows)).to(model.device).float())
    if maps is None:
        return frames
    maps = F.interpolate(maps.cpu(), frames.shape[2:4], mode="bilinear")
    heat = (maps / maps.amax(dim=(2, 3), keepdim=True).clamp(min=1e-12)).numpy()[..., None]
    lit = (frames * (DIMMED + (1 - DIMMED) * heat) + heat * HIGHLIGHT).clip(max=255)
    return np.concatenate([frames, lit.astype(np.uint8)], axis=1)
