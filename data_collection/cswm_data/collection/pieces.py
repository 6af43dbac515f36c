"""Finished runs of episodes, kept on disk until the buffer is whole so that a collection can resume."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import zstandard

from cswm_data.episode import Episode
from cswm_data.files import replacing
from cswm_data.schema import differences, from_json, to_json
from cswm_envs.errors import InputError

SUFFIX, SETTINGS = ".piece", "plan.json"

Packed = list[dict[str, tuple[str, list[int], memoryview]]]
"""For each episode and column: the type, the shape and the contents."""


def has_pieces(folder: Path) -> bool:
    return any(folder.glob(f"*{SUFFIX}"))


def piece_path(folder: Path, first_episode: int) -> Path:
    return folder / f"{first_episode}{SUFFIX}"


def write_piece(path: Path, episodes: list[Episode]) -> None:
    packed: Packed = [
        {name: (rows.dtype.str, list(rows.shape), rows.data) for name, rows in columns.items()}
        for columns in map(Episode.columns, episodes)
    ]
    with replacing(path) as temporary:
        temporary.write_bytes(zstandard.ZstdCompressor(1, write_checksum=True).compress(msgspec.msgpack.encode(packed)))


def read_piece(path: Path) -> list[Episode]:
    try:
        packed = msgspec.msgpack.decode(zstandard.decompress(path.read_bytes()), type=Packed)
    except (zstandard.ZstdError, msgspec.DecodeError, MemoryError) as error:
        raise InputError(f"{path} is damaged: {error}. Delete that file, and resume again.") from error
    return [
        Episode.from_columns(
            {name: np.frombuffer(content, dtype).reshape(shape) for name, (dtype, shape, content) in columns.items()}
        )
        for columns in packed
    ]


def _delete_pieces(folder: Path) -> None:
    for piece in folder.glob(f"*{SUFFIX}"):
        piece.unlink()


def prepare_pieces(folder: Path, settings: Any, resume: bool, overwrite: bool) -> None:
    """Keeps the pieces of an interrupted collection only if they were made with these settings, a dataclass."""
    record, interrupted = folder / SETTINGS, has_pieces(folder)
    if interrupted and resume:
        if changed := differences(from_json(type(settings), record.read_bytes(), str(record)), settings):
            raise InputError(
                f"Cannot resume {folder}: {'; '.join(changed)}. Repeat the first options, or use --overwrite."
            )
        return
    if interrupted and not overwrite:
        raise InputError(f"{folder} holds an interrupted collection. Finish it with --resume, or use --overwrite.")
    _delete_pieces(folder)
    with replacing(record) as temporary:
        temporary.write_text(to_json(settings), encoding="utf-8")


def remove_pieces(folder: Path) -> None:
    _delete_pieces(folder)  # First, so that an interruption leaves no piece without its settings.
    (folder / SETTINGS).unlink(missing_ok=True)
