"""Finished runs of episodes, kept on disk until the buffer is whole so that a collection can resume."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from cswm_data.episode import Episode
from cswm_data.files import replacing
from cswm_data.schema import differences, from_json, to_json
from cswm_envs.errors import InputError

SUFFIX, SETTINGS = ".piece", "plan.json"

Layout = list[dict[str, tuple[str, list[int]]]]
"""For each episode and column: the type and the shape. A piece holds this, after its length, and then the arrays."""
LENGTH_BYTES = 4


def has_pieces(folder: Path) -> bool:
    return any(folder.glob(f"*{SUFFIX}"))


def piece_path(folder: Path, first_episode: int) -> Path:
    return folder / f"{first_episode}{SUFFIX}"


def write_piece(path: Path, episodes: list[Episode]) -> None:
    tables = [episode.columns() for episode in episodes]
    layout = msgspec.msgpack.encode([{name: (rows.dtype.str, rows.shape) for name, rows in t.items()} for t in tables])
    with (
        replacing(path) as temporary,
        zstandard.ZstdCompressor(1, write_checksum=True).stream_writer(temporary.open("wb")) as stream,
    ):
        stream.write(len(layout).to_bytes(LENGTH_BYTES) + layout)
        for table in tables:
            for rows in table.values():
                stream.write(np.ascontiguousarray(rows).data)


def read_piece(path: Path) -> list[Episode]:
    """Arrays are filled in place, since copies of large frames would take as long as playing them."""

    def filled(rows: NDArray[Any]) -> NDArray[Any]:
        if stream.readinto(rows.data) < rows.nbytes:
            raise EOFError("it is cut short")
        return rows

    try:
        with zstandard.ZstdDecompressor().stream_reader(path.read_bytes()) as stream:
            layout = msgspec.msgpack.decode(stream.read(int.from_bytes(stream.read(LENGTH_BYTES))), type=Layout)
            tables = [{name: filled(np.empty(shape, kind)) for name, (kind, shape) in t.items()} for t in layout]
            stream.read()  # Reaches the checksum.
    except (zstandard.ZstdError, msgspec.DecodeError, MemoryError, EOFError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}. Delete that file, and resume again.") from error
    return list(map(Episode.from_columns, tables))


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
