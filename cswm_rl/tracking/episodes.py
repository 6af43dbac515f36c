"""Episodes from a buffer or a video, as a run's model sees them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cswm_data.buffer import Buffer
from cswm_data.framing import Framer, Wanted
from cswm_data.importers import videos
from cswm_data.importers.config import ImportConfig
from cswm_envs.errors import InputError
from cswm_envs.palette import colours_of, numbered
from cswm_envs.resize import in_palette
from cswm_rl.runs.run import Run
from cswm_rl.runs.sources import require_same_kind
from cswm_rl.tracking.config import ObjectsConfig

BLOCK_FRAMES = 128
SHAPE_LEEWAY = 0.02

Blocks = Iterator[NDArray[np.uint8]]
"""An episode's ``[N, C, H, W]`` frames, a few at a time."""


def _of_buffers(run: Run, buffers: list[Buffer], numbers: NDArray[np.int64] | None) -> Iterator[tuple[int, Blocks]]:
    data = run.record.read(buffers) if numbers is None else run.data
    for number in range(len(data.steps)) if numbers is None else numbers.tolist():
        rows = data.frame_rows(np.array([number]))
        yield number, (data.frames[block] for block in np.array_split(rows, 1 + len(rows) // BLOCK_FRAMES))


def _video_frames(run: Run, path: Path, fps: float | None) -> Iterator[NDArray[np.uint8]]:
    """It may show the env's whole screen or a frame's part of it, at any magnification."""
    spec, (clip,) = run.record.observation, videos.read(path, ImportConfig(path, fps=fps)).clips
    images = iter(clip.images)
    height, width = (first := next(images)).shape[:2]
    views = [(spec.size, None), *([(run.record.screen_size, spec.crop)] if run.record.screen_size else [])]
    size, crop = min(views, key=lambda view: abs(view[0][0] / view[0][1] * width / height - 1))
    if abs(size[0] / size[1] * width / height - 1) > SHAPE_LEEWAY:
        shapes = " or ".join("{}x{}".format(*size) for size in dict(views))
        raise InputError(f"{path} is {height}x{width}, and {run} needs a video in the proportions of {shapes}.")
    framer = None
    for image in chain([first], images):
        picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
        screen = np.atleast_3d(np.asarray(picture.resize(size[::-1], Image.Resampling.NEAREST)))
        framer = framer or Framer(screen, Wanted(spec.size, crop, spec.grey), path)
        yield framer(screen, path)


def _of_video(run: Run, path: Path, fps: float | None) -> Blocks:
    """Compression blurs colours, so each pixel becomes the nearest that the model has seen."""
    known, spec = run.model.object_encoder().known_colours(), run.record.observation
    frames, colours = _video_frames(run, path, fps), colours_of(known)[:, : replace(spec, palette=None).frame_shape[0]]
    while block := list(islice(frames, BLOCK_FRAMES)):
        yield in_palette(np.moveaxis(colours[numbered(np.array(block), known)[:, 0]], -1, 1), spec.palette)


def read_episodes(run: Run, config: ObjectsConfig) -> Iterator[tuple[int, Blocks]]:
    """Each with its number."""
    if (path := config.data) and videos.recognises(path):
        return iter([(0, _of_video(run, path, config.fps))])
    if path and not (path.is_file() and h5py.is_hdf5(path)):
        raise InputError(f"{path} is neither a buffer nor a video. Give --data one of those.")
    if config.fps:
        raise InputError("--fps is for a video file, and a buffer has its own steps. Leave it out.")
    if not path:
        return _of_buffers(run, run.buffers, run.held_out if len(run.held_out) else run.training)
    buffer = Buffer(path)
    require_same_kind(buffer, replace(buffer.info, observation=run.record.observation), run.path)
    return _of_buffers(run, [buffer], None)
