"""NumPy's ``.npy`` and ``.npz`` files of videos. Arrays are mapped and not loaded, and nothing is unpickled."""

import logging
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from natsort import natsorted
from numpy.typing import NDArray

from cswm_data.hdf5 import damaged
from cswm_data.importers.actions import infer_actions
from cswm_data.importers.axes import as_videos
from cswm_data.importers.config import ImportConfig
from cswm_data.importers.pixels import PixelScale, blocks, find_scale
from cswm_data.importers.source import NO_ACTIONS, Clip, Source
from cswm_data.limits import MOST_FRAMES, MOST_SOURCE_SIDE, require_at_most, require_plausible
from cswm_envs.errors import InputError

log = logging.getLogger(__name__)

SUFFIXES = (".npy", ".npz")
STEP_ARRAYS = {"action": "actions", "actions": "actions", "reward": "rewards", "rewards": "rewards"}
LEAST_SIDE = 5

Arrays = dict[str, NDArray[Any]]


def recognises(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in SUFFIXES


def _map(file: Any, starts: dict[str, int]) -> Arrays:
    """The ``.npy`` contents that begin at these places. They share one mapping, since each keeps a file open."""
    whole, arrays = np.memmap(file, np.uint8, "r"), {}
    for (name, start), stop in zip(starts.items(), [*starts.values(), len(whole)][1:], strict=True):
        file.seek(start)
        version = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        if dtype.hasobject:
            raise ValueError("it holds pickled objects, which could run code; save each video as an array of its own")
        content = np.asarray(whole[file.tell() : stop][: prod(shape) * dtype.itemsize])
        arrays[name] = content.view(dtype).reshape(shape, order="F" if fortran else "C")
    return arrays


def _load(path: Path) -> Arrays:
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return _map(file, {"": 0})
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryFile() as unpacked:
            require_plausible(sum(member.file_size for member in archive.infolist()), path.stat().st_size, path)
            starts = {}
            for member in natsorted(archive.namelist()):
                starts[member.removesuffix(".npy")] = unpacked.tell()
                with archive.open(member) as packed:
                    shutil.copyfileobj(packed, unpacked)
            unpacked.flush()
            return _map(unpacked, starts) if starts else {}
    except InputError:
        raise
    except (ValueError, EOFError, OverflowError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged(path, error) from error


def _choose(arrays: Arrays, key: str | None, path: Path) -> list[str]:
    """The arrays that hold videos. Several count as episodes if their names differ only by a number."""
    names = [n for n, array in arrays.items() if array.ndim in (3, 4, 5) and array.size and n not in STEP_ARRAYS]
    names = [name for name in names if sorted(arrays[name].shape)[-2] >= LEAST_SIDE and key in (None, name)]
    if len({re.sub(r"\d+", "", name) for name in names}) != 1:
        listing = ", ".join(f"{name} {list(array.shape)}".strip() for name, array in arrays.items())
        remedy = "Choose the videos with --key" if names or key else "Videos need time, height and width axes"
        raise InputError(f"{path} holds {listing or 'nothing'}. {remedy}.")
    return names


def _per_step(array: NDArray[Any], axes: str, videos: NDArray[Any], name: str) -> NDArray[Any]:
    """``[N, T - 1, ...]``, from one entry a step or one a frame. A last frame's entry leads nowhere."""
    rows = (
        array[None] if "N" not in axes else array.swapaxes(0, 1) if axes.startswith("TN") and array.ndim > 1 else array
    )
    count, length = videos.shape[:2]
    if rows.shape[:2] not in ((count, length), (count, length - 1)):
        raise InputError(
            f"{name} has the shape {list(array.shape)}, which does not fit {count} videos of {length} frames."
        )
    return rows[:, : length - 1]


def _read_file(path: Path, config: ImportConfig, quiet: bool) -> Iterator[tuple[str, NDArray[Any], str, Arrays]]:
    """Each video array's name, ``[N, T, H, W, C]`` view, axes and step columns."""
    arrays = _load(path)
    names = _choose(arrays, config.key, path)
    steps = [name for name in STEP_ARRAYS if name in arrays and len(names) == 1]
    if not quiet and (others := sorted(set(arrays) - {*names, *steps})):
        log.info("Leaving out the arrays %s of %s.", ", ".join(others), path)
    for name in names:
        label = f"{name} of {path}" if name else str(path)
        videos, axes = as_videos(arrays[name], config.axes, label)
        require_at_most(max(videos.shape[2:4]), MOST_SOURCE_SIDE, "pixels a side", label)
        require_at_most(videos.shape[0] * videos.shape[1], MOST_FRAMES, "frames", label)
        columns = {STEP_ARRAYS[step]: _per_step(arrays[step], axes, videos, f"{step} of {path}") for step in steps}
        yield label, videos[..., :3], axes, columns


def _clips(paths: Sequence[Path], config: ImportConfig, scale: PixelScale) -> Iterator[Clip]:
    for path in paths:
        for label, videos, _, columns in _read_file(path, config, quiet=True):
            for number, video in enumerate(videos):
                images = (image for block in blocks(video, label) for image in scale(block))
                yield Clip(f"video {number} in {label}", images, {name: rows[number] for name, rows in columns.items()})


def read_all(paths: Sequence[Path], config: ImportConfig) -> Source:
    orders, colours, taken = set(), set(), []
    for path in paths:
        for _, videos, axes, columns in _read_file(path, config, quiet=False):
            orders.add(axes)
            colours.add(videos.shape[4])
            if "actions" in columns:
                taken.append(np.concatenate(columns["actions"]))
    arrays = (videos for path in paths for _, videos, _, _ in _read_file(path, config, quiet=True))
    parts = (block for videos in arrays for video in videos for block in blocks(video, config.source))
    scale = find_scale(parts, config.pixel_range, config.source)
    if len({rows.shape[1:] for rows in taken}) > 1:
        raise InputError(f"The actions in {config.source} differ in shape from file to file. Choose files with --glob.")
    actions = infer_actions(np.concatenate(taken), config.num_actions, config.source) if taken else NO_ACTIONS
    description = f"videos as arrays, with the axes {' and '.join(sorted(orders))} and {scale}"
    return Source(description, _clips(paths, config, scale), actions, grey=colours == {1})


def read(path: Path, config: ImportConfig) -> Source:
    return read_all([path], config)
