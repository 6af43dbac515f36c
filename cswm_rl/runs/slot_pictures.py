"""Pictures of where each slot looks, or what it holds."""

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from torch.nn import functional as F

from cswm_envs.palette import colours_of
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.models.encoders.base import extras_of
from cswm_rl.models.objects.layout import Objects
from cswm_rl.models.world_model import WorldModel

DIMMED, HIGHLIGHT = 0.35, (0, 70, 130)
GOLDEN_DEGREES = 137


def as_rgb(frames: NDArray[np.uint8], palette: str | None = None) -> NDArray[np.uint8]:
    """``[..., C, H, W]`` to ``[..., H, W, 3]``."""
    if palette:
        return colours_of(palette)[frames[..., 0, :, :]]
    return np.moveaxis(frames[..., :3, :, :] if frames.shape[-3] % 3 == 0 else frames[..., [0] * 3, :, :], -3, -1)


def tiled(pictures: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """``[rows, columns, H, W, 3]`` as one image, with white lines between."""
    framed = np.pad(pictures, [(0, 0), (0, 0), (0, 1), (0, 1), (0, 0)], constant_values=255).swapaxes(1, 2)
    return framed.reshape(len(framed) * framed.shape[1], -1, 3)[:-1, :-1]


def with_boxes(
    frames: NDArray[np.uint8], found: Objects, window: tuple[int, int, int, int] | None, zoom: int = 2
) -> NDArray[np.uint8]:
    """``[N, H, W, 3]`` frames, enlarged, with a box in its kind's colour around each object, or white if controlled."""
    height, width = frames.shape[1:3]
    top, bottom, left, right = window or (0, height, 0, width)
    scale, pictures = zoom * np.array([width / (right - left), height / (bottom - top)]), []
    for frame, present, boxes, _, kinds, controlled in zip(
        frames, *(each.cpu().numpy() for each in found), strict=True
    ):
        pen = ImageDraw.Draw(
            picture := Image.fromarray(frame).resize((zoom * width, zoom * height), Image.Resampling.NEAREST)
        )
        for slot in np.flatnonzero(present):
            corner, size = (boxes[slot, :2] - (left, top)) * scale, boxes[slot, 2:] * scale
            colour = "white" if controlled[slot] else f"hsv({kinds[slot] * GOLDEN_DEGREES % 360},80%,100%)"
            pen.rectangle((*(corner - 1), *(corner + size)), outline=colour)
        pictures.append(np.asarray(picture))
    return np.array(pictures)


def slot_pictures(model: WorldModel, data: Trajectories, rows: Index) -> NDArray[np.uint8]:
    """``[N, 1 + K, H, W, 3]``: each frame, and then the frame under each slot's attention, scaled to its peak.

    An encoder that does not say where it looks gives the frames alone, with boxes if it finds objects.
    """
    frames = as_rgb(data.frames[rows], data.observation.palette)[:, None]
    if model.spec.has_objects:
        with torch.no_grad():
            found = model.objects(model.encode(data.observations(rows)))
        return with_boxes(frames[:, 0], found, model.spec.window)[:, None]
    with torch.no_grad():
        maps = extras_of(model.encoder).attention(torch.from_numpy(data.observations(rows)).to(model.device).float())
    if maps is None:
        return frames
    maps = F.interpolate(maps.cpu(), frames.shape[2:4], mode="bilinear")
    heat = (maps / maps.amax(dim=(2, 3), keepdim=True).clamp(min=1e-12)).numpy()[..., None]
    lit = (frames * (DIMMED + (1 - DIMMED) * heat) + heat * HIGHLIGHT).clip(max=255)
    return np.concatenate([frames, lit.astype(np.uint8)], axis=1)
