"""Finished runs of episodes, kept on disk until the buffer is whole so that a collection can resume."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import zstandard

from cswm_data.episode import Episode
from cswm_data.files import replacing

SUFFIX = ".piece"

Packed = list[dict[str, tuple[str, list[int], bytes]]]
"""For each episode and column: the type, the shape and the compressed contents."""


def piece_path(folder: Path, first_episode: int) -> Path:
    return folder / f"{first_episode}{SUFFIX}"


def write_piece(path: Path, episodes: list[Episode]) -> None:
    compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
    packed: Packed = [
        {name: (rows.dtype.str, list(rows.shape), compress(rows.data)) for name, rows in columns.items()}
        for columns in map(Episode.columns, episodes)
    ]
    with replacing(path) as temporary:
        temporary.write_bytes(msgspec.msgpack.encode(packed))


def read_piece(path: Path) -> Iterator[Episode]:
    decompress = zstandard.ZstdDecompressor().decompress
    for columns in msgspec.msgpack.decode(path.read_bytes(), type=Packed):
        yield Episode.from_columns(
            {
                name: np.frombuffer(decompress(content), dtype).reshape(shape)
                for name, (dtype, shape, content) in columns.items()
            }
        )
