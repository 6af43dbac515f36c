"""Buffers of the 2019 C-SWM code: groups 0, 1, ... that hold ``obs``, ``action`` and ``next_obs``."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from cswm_data.counts import counted
from cswm_data.hdf5 import damaged, reading, require_self_contained
from cswm_data.importers.actions import OPTIONS, ActionReader
from cswm_data.importers.config import ImportConfig
from cswm_data.importers.pixels import ScaleFinder, blocks
from cswm_data.importers.source import Clip, Source
from cswm_data.limits import require_fits_memory
from cswm_envs.levels import PixelScale
from cswm_envs.resize import Pixels
from cswm_envs.spec import DEEPEST_STACK, StackSpec

log = logging.getLogger(__name__)

COLUMNS = ("obs", "next_obs", "action")
UNSTACKED = StackSpec(1, "newest_first")


def recognises(path: Path) -> bool:
    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with reading(path) as file:
        return any(name.isdecimal() for name in file)


def _groups(file: h5py.File, path: Path) -> list[h5py.Group]:
    groups = [file[name] for name in sorted(filter(str.isdecimal, file), key=int)]
    for group in groups:
        if not isinstance(group, h5py.Group) or not set(COLUMNS) <= set(group):
            raise damaged(path, f"episode {group.name[1:]} lacks one of {', '.join(COLUMNS)}")
        shapes = [group[name].shape for name in COLUMNS]
        if shapes[0] != shapes[1] or shapes[0][:1] != shapes[2][:1] or (shapes[0][0] and len(shapes[0]) not in (3, 4)):
            raise damaged(path, f"in episode {group.name[1:]}, obs, next_obs and action have the shapes {shapes}")
        require_fits_memory(shapes[0], 1, path)
    if others := {name for group in groups for name in group} - set(COLUMNS) | {n for n in file if not n.isdecimal()}:
        log.info("Leaving out what a buffer has no place for: %s.", ", ".join(sorted(others)))
    filled = [group for group in groups if len(group["obs"])]
    if len({group["obs"].shape[1:] for group in filled}) != 1:
        raise damaged(path, "its episodes are empty, or their images differ in shape")
    if len(filled) < len(groups):
        log.info("Leaving out %s with no steps.", counted(len(groups) - len(filled), "episode"))
    return filled


def _stacks(group: h5py.Group, scale: PixelScale, path: Path) -> list[Pixels]:
    """``obs`` and ``next_obs``, with channels last."""
    pair = [np.concatenate([scale(block) for block in blocks(group[name], path)]) for name in COLUMNS[:2]]
    if pair[0].ndim == 3:
        return [stacks[..., None] for stacks in pair]
    return [np.moveaxis(stacks, 1, 3) if stacks.shape[1] <= stacks.shape[3] else stacks for stacks in pair]


def _frames(stacks: Pixels, stack: StackSpec) -> list[Pixels]:
    """The parts of stacks, oldest first."""
    parts = np.split(stacks, stack.depth, axis=-1)
    return parts if stack.order == "oldest_first" else parts[::-1]


def _find_stack(groups: list[h5py.Group], scale: PixelScale, path: Path) -> StackSpec:
    """The stacking under which every ``next_obs`` is its ``obs`` moved on by one frame."""
    channels = _stacks(groups[0], scale, path)[0].shape[3]
    fitting = [
        StackSpec(channels // colours, order)
        for colours in (3, 1)
        for order in ("newest_first", "oldest_first")
        if channels % colours == 0 and 1 < channels // colours <= DEEPEST_STACK
    ]
    for group in groups:
        if not fitting:
            break
        before, after = _stacks(group, scale, path)
        fitting = [s for s in fitting if all(map(np.array_equal, _frames(before, s)[1:], _frames(after, s)[:-1]))]
    return fitting[0] if fitting else UNSTACKED


def _layers(frames: Pixels) -> int:
    channels = frames.shape[3]
    if channels == 4 and (frames[..., 3] == 255).all():
        return 1
    return int(channels // 3 if channels % 3 == 0 else channels)


def _clips(path: Path, names: list[str], scale: PixelScale, stack: StackSpec, reader: ActionReader) -> Iterator[Clip]:
    with reading(path) as file:
        for name in names:
            (before, after), actions = _stacks(file[name], scale, path), reader(file[name]["action"][()])
            breaks = np.flatnonzero((before[1:] != after[:-1]).any(axis=(1, 2, 3))) + 1
            if len(breaks):
                log.info("Episode %s jumps at %s, and is split there.", name[1:], counted(len(breaks), "step"))
            for start, stop in pairwise([0, *breaks, len(before)]):
                images: list[NDArray[Any]] = [*_frames(before[start], stack), *_frames(after[start:stop], stack)[-1]]
                yield Clip(f"episode {name[1:]}", images, {"actions": actions[start:stop]})


def read(path: Path, config: ImportConfig) -> Source:
    with reading(path) as file:
        require_self_contained(file, path)
        groups = _groups(file, path)
        every_block = (block for group in groups for name in COLUMNS[:2] for block in blocks(group[name], path))
        scale = ScaleFinder(config.pixel_range, path).see(every_block).scale()
        stack = _find_stack(groups, scale, path)
        layers = _layers(_frames(_stacks(groups[0], scale, path)[0], stack)[0])
        reader = ActionReader(np.concatenate([group["action"] for group in groups]), config, float_indices=True)
        clips = _clips(path, [group.name for group in groups], scale, stack, reader)
    stacking = f"each observation a {stack}" if stack.depth > 1 else "observations kept as they are"
    source = Source(f"a buffer of the 2019 code, with {scale}, {stacking}", clips, OPTIONS, reader.spec, stack=stack)
    return replace(source, planes="all", layers=layers) if layers > 1 and not config.planes else source
