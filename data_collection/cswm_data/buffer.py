"""Reading a buffer file."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xxhash
from numpy.typing import NDArray

from cswm_data.episode import (
    FORMAT_NAME,
    FORMAT_VERSION,
    STATE_PREFIX,
    BufferInfo,
    Episode,
    has_row_per_frame,
)
from cswm_data.schema import from_json
from cswm_envs.errors import InputError

BLOCK_BYTES = 2**23


class Buffer:
    """The episodes of one HDF5 file. It keeps no handle open, so it can be sent to other processes.

    ``buffer[i]`` is an :class:`Episode`, and ``buffer.column("rewards")`` is a whole flat column.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise InputError(f"There is no buffer file at {self.path}. Make one with cswm-collect.")
        with self._open() as file:
            self.info = self._read_info(file)
            self.frame_offsets: NDArray[np.int64] = self._whole(file, "frame_offsets")[:]
            self.step_offsets: NDArray[np.int64] = self._whole(file, "step_offsets")[:]
            self.column_names = ["frames", "rewards", "terminated", "truncated"]
            self.column_names += [] if self.info.actions.kind == "none" else ["actions"]
            self.column_names += [STATE_PREFIX + key for key in file.get("state", ())]
            self._check_shapes(file)

    def __len__(self) -> int:
        return len(self.step_offsets) - 1

    def __getitem__(self, index: int) -> Episode:
        index = range(len(self))[index]
        with self._open() as file:
            columns = {name: file[name][slice(*self._offsets(name)[index : index + 2])] for name in self.column_names}
        return Episode.from_columns(columns)

    @property
    def transitions(self) -> int:
        return int(self.step_offsets[-1])

    def column(self, name: str) -> NDArray[Any]:
        with self._open() as file:
            return np.asarray(file[name])

    def scan_frames(self, sink: Callable[[NDArray[np.uint8]], None] | None = None) -> NDArray[np.uint64]:
        """Reads every frame in blocks, passing each block to ``sink`` if given, and returns a hash of each."""
        hashes = np.empty(self.frame_offsets[-1], np.uint64)
        with self._open() as file:
            frames = file["frames"]
            rows = max(1, BLOCK_BYTES // frames[0].nbytes)
            for start in range(0, len(frames), rows):
                block = frames[start : start + rows]
                hashes[start : start + rows] = [xxhash.xxh3_64_intdigest(frame) for frame in block]
                if sink:
                    sink(block)
        self.__dict__["frame_hashes"] = hashes
        return hashes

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
        try:
            # Buffers are replaced whole and never changed in place, so a reader needs no lock.
            with h5py.File(self.path, "r", locking=False) as file:
                yield file
        except PermissionError:
            raise
        except (OSError, KeyError, RuntimeError) as error:
            raise self._damaged(str(error)) from error

    def _damaged(self, cause: str) -> InputError:
        return InputError(f"{self.path} is damaged or is not a buffer: {cause}. Restore it or collect it again.")

    def _read_info(self, file: h5py.File) -> BufferInfo:
        if file.attrs.get("format") != FORMAT_NAME:
            raise InputError(f"{self.path} is an HDF5 file, but not a cswm-rl buffer. Make one with cswm-collect.")
        if (version := file.attrs["format_version"]) != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {version}, and this release reads {FORMAT_VERSION}. Upgrade cswm-rl."
            )
        return from_json(BufferInfo, file.attrs["info"], str(self.path))

    def _offsets(self, column: str) -> NDArray[np.int64]:
        return self.frame_offsets if has_row_per_frame(column) else self.step_offsets

    def _whole(self, file: h5py.File, name: str) -> h5py.Dataset:
        column = file[name]
        # HDF5 reads a chunk that was never written as zeros.
        if column.chunks and column.id.get_num_chunks() < ceil(len(column) / column.chunks[0]):
            raise self._damaged(f"part of {name} was never written")
        return column

    def _check_shapes(self, file: h5py.File) -> None:
        steps = np.diff(self.step_offsets)
        expected = np.cumsum([0, *(steps + 1 + self.info.lead_frames)])
        if (
            not len(steps)
            or steps.min() < 1
            or self.step_offsets[0]
            or not np.array_equal(self.frame_offsets, expected)
        ):
            raise self._damaged("its episode offsets do not add up")
        for name in self.column_names:
            if len(self._whole(file, name)) != self._offsets(name)[-1]:
                raise self._damaged(f"{name} has {len(file[name])} rows, not {self._offsets(name)[-1]}")
        if file["frames"].shape[1:] != self.info.observation.frame_shape or file["frames"].dtype != np.uint8:
            raise self._damaged(f"its frames are not uint8 {self.info.observation.frame_shape}")
