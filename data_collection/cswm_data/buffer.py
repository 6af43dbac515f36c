"""Reading a buffer file."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xxhash
from numpy.typing import NDArray

from cswm_data.chunks import STRIP_FRAMES, blocks_of_strips, is_in_strips
from cswm_data.episode import (
    FORMAT_NAME,
    FORMAT_VERSION,
    STATE_PREFIX,
    BufferInfo,
    Episode,
    has_row_per_frame,
)
from cswm_data.hdf5 import damaged, reading, require_self_contained
from cswm_data.limits import MOST_FRAMES, require_at_most, require_fits_memory
from cswm_data.schema import from_json
from cswm_envs.errors import InputError

BLOCK_BYTES = 2**23


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def frame_ids(frames: NDArray[np.uint8]) -> NDArray[np.uint64]:
    return np.array([xxhash.xxh3_64_intdigest(frame) for frame in np.ascontiguousarray(frames)], np.uint64)


def is_foreign_hdf5(path: Path) -> bool:
    """Whether it is a sound HDF5 file that is no buffer. A damaged one may have been ours."""
    try:
        with reading(path) as file:
            return "frame_offsets" not in file
    except InputError:
        return False


class Buffer:
    """The episodes of one HDF5 file. It keeps no handle open, so it can be sent to other processes.

    ``buffer[i]`` is an :class:`Episode`, and ``buffer.column("rewards")`` is a whole flat column.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise InputError(f"There is no buffer file at {self.path}. Make one with cswm-collect.")
        self._stamp = _stamp(self.path)
        with self._open() as file:
            self.info = self._read_info(file)
            require_self_contained(file, self.path)
            self.frame_offsets: NDArray[np.int64] = self._small(file, "frame_offsets")[:]
            self.step_offsets: NDArray[np.int64] = self._small(file, "step_offsets")[:]
            self.column_names = ["frames", "rewards", "terminated", "truncated"]
            self.column_names += [] if self.info.actions.kind == "none" else ["actions"]
            self.column_names += [STATE_PREFIX + key for key in file.get("state", ())]
            self._check_shapes(file)

    def __len__(self) -> int:
        return len(self.step_offsets) - 1

    def __getitem__(self, index: int) -> Episode:
        (episode,) = self._episodes([range(len(self))[index]])
        return episode

    def __iter__(self) -> Iterator[Episode]:
        return self._episodes(range(len(self)))

    def _episodes(self, numbers: Iterable[int]) -> Iterator[Episode]:
        with self._open() as file:
            columns = {name: file[name] for name in self.column_names}
            for number in numbers:
                yield Episode.from_columns(
                    {name: rows[slice(*self._offsets(name)[number : number + 2])] for name, rows in columns.items()}
                )

    @property
    def transitions(self) -> int:
        return int(self.step_offsets[-1])

    def column(self, name: str) -> NDArray[Any]:
        with self._open() as file:
            return np.asarray(file[name] if name == "frames" else self._small(file, name))

    def scan_frames(self, sink: Callable[[NDArray[np.uint8]], None] | None = None) -> NDArray[np.uint64]:
        """Reads every frame in blocks, passing each block to ``sink`` if given, and returns a hash of each."""
        parts = []
        for _, block in self.frame_blocks():
            parts.append(frame_ids(block))
            if sink:
                sink(block)
        self.__dict__["frame_hashes"] = hashes = np.concatenate(parts)
        return hashes

    def frame_blocks(self, most: int = MOST_FRAMES) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        """Frames in a row, each block with the number of its first. If there are more blocks, some spread evenly."""
        with self._open() as file:
            frames = file["frames"]
            rows = max(1, min(STRIP_FRAMES, BLOCK_BYTES // frames[0].nbytes))
            firsts = range(0, len(frames), STRIP_FRAMES if (strips := is_in_strips(frames)) else rows)
            firsts = firsts[:: -(-len(firsts) // most)]
            blocks = blocks_of_strips(frames, firsts) if strips else (frames[first : first + rows] for first in firsts)
            yield from zip(firsts, blocks, strict=True)

    @cached_property
    def frame_hashes(self) -> NDArray[np.uint64]:
        return self.scan_frames()

    @cached_property
    def digest(self) -> str:
        """A hash of the frames and actions, in order, and of where the episodes end."""
        parts = [np.array(self.info.observation.frame_shape, np.int64), self.frame_offsets, self.frame_hashes]
        parts += [self.column("actions")] if "actions" in self.column_names else []
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()

    @contextmanager
    def _open(self) -> Iterator[h5py.File]:
        with reading(self.path) as file:
            if _stamp(self.path) != self._stamp:
                raise InputError(f"{self.path} was replaced while it was being read. Start again.")
            yield file

    def _read_info(self, file: h5py.File) -> BufferInfo:
        if "format" not in file.attrs or np.bytes_(file.attrs["format"]) != FORMAT_NAME.encode():
            raise InputError(f"{self.path} is an HDF5 file, but not a cswm-rl buffer. Convert it with cswm import.")
        if (version := file.attrs["format_version"]) not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{self.path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade cswm-rl."
            )
        return from_json(BufferInfo, file.attrs["info"], str(self.path))

    def _offsets(self, column: str) -> NDArray[np.int64]:
        return self.frame_offsets if has_row_per_frame(column) else self.step_offsets

    def _small(self, file: h5py.File, name: str) -> h5py.Dataset:
        """A column that may be read whole."""
        column = file[name]
        require_at_most(len(column), MOST_FRAMES, f"rows of {name}", self.path)
        require_fits_memory(column.shape, column.dtype.itemsize, self.path)
        return column

    def _check_shapes(self, file: h5py.File) -> None:
        steps = np.diff(self.step_offsets)
        expected = self.step_offsets + np.arange(len(self.step_offsets)) * (1 + self.info.lead_frames)
        require_at_most(len(file["frames"]), MOST_FRAMES, "frames", self.path)
        if (
            not len(steps)
            or steps.min() < 1
            or self.step_offsets[0]
            or not np.array_equal(self.frame_offsets, expected)
        ):
            raise damaged(self.path, "its episode offsets do not add up")
        for name in self.column_names:
            if len(file[name]) != self._offsets(name)[-1]:
                raise damaged(self.path, f"{name} has {len(file[name])} rows, not {self._offsets(name)[-1]}")
        actions = self.info.actions
        if actions.kind != "none":
            taken = self._small(file, "actions")[:]
            indices = taken.dtype.kind in "iu" and taken.ndim == 1 and 0 <= taken.min() <= taken.max() < actions.size
            if not (indices if actions.kind == "discrete" else taken.shape[1:] == (actions.size,)):
                raise damaged(self.path, f"its actions are not {actions}")
        if file["frames"].shape[1:] != self.info.observation.frame_shape or file["frames"].dtype != np.uint8:
            raise damaged(self.path, f"its frames are not uint8 {self.info.observation.frame_shape}")
