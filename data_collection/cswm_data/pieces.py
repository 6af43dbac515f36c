"""Finished runs of episodes, kept on disk until the buffer is whole so that a collection can resume."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
from zlib_ng import zlib_ng

from cswm_data.episode import Episode
from cswm_data.files import replacing

SUFFIX = ".piece"

Packed = list[dict[str, tuple[str, list[int], bytes]]]
"""For each episode and column: the type, the shape and the compressed contents."""


def piece_path(folder: Path, first_episode: int) -> Path:
    return folder / f"{first_episode}{SUFFIX}"


def write_piece(path: Path, episodes: list[Episode]) -> None:
    packed: Packed = [
        {name: (rows.dtype.str, list(rows.shape), zlib_ng.compress(rows.data, 1)) for name, rows in columns.items()}
        for columns in map(Episode.columns, episodes)
    ]
    with replacing(path) as temporary:
        temporary.write_bytes(msgspec.msgpack.encode(packed))


def read_piece(path: Path) -> Iterator[Episode]:
    for columns in msgspec.msgpack.decode(path.read_bytes(), type=Packed):
        arrays = {}
        for name, (dtype, shape, content) in columns.items():
            size = np.dtype(dtype).itemsize * int(np.prod(shape))
            arrays[name] = np.frombuffer(zlib_ng.decompress(content, bufsize=size), dtype).reshape(shape)
        yield Episode.from_columns(arrays)
