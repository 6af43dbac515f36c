"""Ordinary gzip and fletcher32 datasets, whose chunks are packed here by a zlib several times as fast as HDF5's."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from itertools import product
from math import prod
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

CHUNK_BYTES = 2**17
SMALL_FRAME_BYTES = 2**14
STRIP_FRAMES, STRIP_ROWS, STRIP_COLUMNS = 256, 16, 32
QUICK_LEVEL, THOROUGH_LEVEL = 2, 6  # Only the second finds a busy patch again in the frame before.
WELL_PACKED = 1 / 25


def _fletcher32(content: bytes) -> bytes:
    """HDF5's checksum: two running sums of big-endian words, each kept from 1 to 65,535."""
    words = np.frombuffer(content + bytes(len(content) % 2), ">u2").astype(np.int64)
    running = words.cumsum()
    first, second = ((int(total) - 1) % 65_535 + 1 for total in (running[-1], running.sum()))
    return (second << 16 | first).to_bytes(4, "little")


def _tiling(row_shape: tuple[int, ...], chunk: tuple[int, ...]) -> tuple[list[tuple[slice, ...]], tuple[int, ...]]:
    """The chunks that lie side by side in a block of rows, and that block's shape, filled up to whole chunks."""
    parts = [
        [slice(start, start + step) for start in range(0, side, step)]
        for side, step in zip((chunk[0], *row_shape), chunk, strict=True)
    ]
    return list(product(*parts)), tuple(each[-1].stop for each in parts)


class Column:
    """Large frames are cut into strips: a small patch through many frames. gzip then sees how little they change."""

    def __init__(self, file: h5py.File, name: str, example: NDArray[Any], threads: Executor | None) -> None:
        row_shape, strips = example.shape[1:], name == "frames" and example[0].nbytes > SMALL_FRAME_BYTES
        self._chunk = (max(1, CHUNK_BYTES // example[0].nbytes), *row_shape)
        if strips:
            self._chunk = (STRIP_FRAMES, 1, min(STRIP_ROWS, row_shape[1]), min(STRIP_COLUMNS, row_shape[2]))
        self._tiles, shape = _tiling(row_shape, self._chunk)
        self._rows, self._strips = np.zeros(shape, example.dtype), strips
        self._map: Callable[..., Iterator[bytes]] = threads.map if threads else map
        self._levels = [QUICK_LEVEL] * len(self._tiles)
        self._filled = self._written = 0
        self._dataset = file.create_dataset(
            name,
            (0, *row_shape),
            example.dtype,
            maxshape=(None, *row_shape),
            chunks=self._chunk,
            compression="gzip",
            compression_opts=QUICK_LEVEL,
            fletcher32=True,
        )

    def append(self, rows: NDArray[Any]) -> None:
        while len(rows):
            fitting = rows[: len(self._rows) - self._filled]
            self._rows[self._filled :][tuple(map(slice, fitting.shape))] = fitting
            self._filled, rows = self._filled + len(fitting), rows[len(fitting) :]
            if self._filled == len(self._rows):
                self.flush()

    def _packed(self, number: int) -> bytes:
        chunk = np.ascontiguousarray(self._rows[self._tiles[number]])
        packed = zlib_ng.compress(chunk.data, self._levels[number])
        if self._strips and len(packed) > WELL_PACKED * chunk.nbytes:
            self._levels[number] = THOROUGH_LEVEL
        return packed + _fletcher32(packed)

    def flush(self) -> None:
        """Writes the rows in hand. Only a column's last chunks may be partly filled."""
        if self._filled:
            self._dataset.id.set_extent((self._written + self._filled, *self._dataset.shape[1:]))
            for tile, packed in zip(self._tiles, self._map(self._packed, range(len(self._tiles))), strict=True):
                self._dataset.id.write_direct_chunk((self._written, *(part.start for part in tile[1:])), packed)
            self._written, self._filled = self._written + self._filled, 0


def _unpacked(stored: bytes, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    if stored[-4:] != _fletcher32(stored[:-4]):
        raise ValueError("a chunk's checksum does not match")
    try:
        return np.frombuffer(zlib_ng.decompressobj().decompress(stored, prod(shape)), np.uint8).reshape(shape)
    except zlib_ng.error as error:  # type: ignore[misc]
        raise ValueError(error) from error


def is_in_strips(frames: h5py.Dataset) -> bool:
    filters = frames.id.get_create_plist()
    used = [filters.get_filter(index)[0] for index in range(filters.get_nfilters())]
    return used == [h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_FLETCHER32] and frames.chunks[:2] == (STRIP_FRAMES, 1)


def blocks_of_strips(frames: h5py.Dataset, firsts: Iterable[int]) -> Iterator[NDArray[np.uint8]]:
    chunk, (count, *frame) = frames.chunks, frames.shape
    tiles, shape = _tiling(tuple(frame), chunk)
    for first in firsts:
        block = np.empty(shape, np.uint8)
        for tile in tiles:
            block[tile] = _unpacked(frames.id.read_direct_chunk((first, *(part.start for part in tile[1:])))[1], chunk)
        yield block[tuple(map(slice, (count - first, *frame)))]
