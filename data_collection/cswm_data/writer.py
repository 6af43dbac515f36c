"""Streaming episodes into a new buffer file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from cswm_data.episode import FORMAT_NAME, FORMAT_VERSION, BufferInfo, Episode
from cswm_data.files import replacing
from cswm_data.hdf5 import writing
from cswm_data.schema import to_json

CHUNK_BYTES = 2**17
GZIP_LEVEL = 2


def _fletcher32(content: bytes) -> bytes:
    """HDF5's checksum: two running sums of big-endian words, each kept from 1 to 65,535."""
    words = np.frombuffer(content + bytes(len(content) % 2), ">u2").astype(np.int64)
    running = words.cumsum()
    first, second = ((int(total) - 1) % 65_535 + 1 for total in (running[-1], running.sum()))
    return (second << 16 | first).to_bytes(4, "little")


def _text(value: str) -> NDArray[Any]:
    """A string of fixed length. HDF5's checksums do not cover those of variable length."""
    return np.array(value.encode(), h5py.string_dtype(length=len(value.encode())))


class _Column:
    """An ordinary gzip and fletcher32 dataset. Its chunks are packed here, by a zlib four times as fast as HDF5's."""

    def __init__(self, file: h5py.File, name: str, example: NDArray[Any]) -> None:
        row_shape = example.shape[1:]
        self._chunk = np.zeros((max(1, CHUNK_BYTES // example[0].nbytes), *row_shape), example.dtype)
        self._filled = self._written = 0
        self._dataset = file.create_dataset(
            name,
            (0, *row_shape),
            example.dtype,
            maxshape=(None, *row_shape),
            chunks=self._chunk.shape,
            compression="gzip",
            compression_opts=GZIP_LEVEL,
            fletcher32=True,
        )

    def append(self, rows: NDArray[Any]) -> None:
        while len(rows):
            fitting = rows[: len(self._chunk) - self._filled]
            self._chunk[self._filled : self._filled + len(fitting)] = fitting
            self._filled, rows = self._filled + len(fitting), rows[len(fitting) :]
            if self._filled == len(self._chunk):
                self.flush()

    def flush(self) -> None:
        """Writes the chunk in hand. Only a column's last may be partly filled."""
        if self._filled:
            packed = zlib_ng.compress(self._chunk.data, GZIP_LEVEL)
            self._dataset.id.set_extent((self._written + self._filled, *self._chunk.shape[1:]))
            corner = (self._written, *[0] * (self._chunk.ndim - 1))
            self._dataset.id.write_direct_chunk(corner, packed + _fletcher32(packed))
            self._written, self._filled = self._written + self._filled, 0


def write_buffer(path: Path, info: BufferInfo, episodes: Iterable[Episode], temporary: Path | None = None) -> None:
    """Writes one or more episodes. ``path`` appears, or is replaced, only once the file is whole."""
    with replacing(path, temporary) as unfinished, writing(unfinished, libver=("v110", "v110")) as (file, check_disk):
        file.attrs.update(format=_text(FORMAT_NAME), format_version=FORMAT_VERSION, info=_text(to_json(info)))
        columns: dict[str, _Column] = {}

        def append(arrays: dict[str, NDArray[Any]]) -> None:
            for name, rows in arrays.items():
                if name not in columns:
                    columns[name] = _Column(file, name, rows)
                columns[name].append(rows)

        ends = np.zeros((2, 1), np.int64)
        append({"frame_offsets": ends[0], "step_offsets": ends[1]})
        for episode in episodes:
            ends += [[len(episode.frames)], [len(episode)]]
            append(episode.columns() | {"frame_offsets": ends[0], "step_offsets": ends[1]})
            check_disk()
        for column in columns.values():
            column.flush()
