"""Streaming episodes into a new buffer file."""

from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from cswm_data.chunks import Column
from cswm_data.episode import FORMAT_NAME, FORMAT_VERSION, BufferInfo, Episode
from cswm_data.files import replacing
from cswm_data.hdf5 import writing
from cswm_data.schema import to_json


def _text(value: str) -> NDArray[Any]:
    """A string of fixed length. HDF5's checksums do not cover those of variable length."""
    return np.array(value.encode(), h5py.string_dtype(length=len(value.encode())))


def write_buffer(
    path: Path,
    info: BufferInfo,
    episodes: Iterable[Episode],
    temporary: Path | None = None,
    threads: Executor | None = None,
) -> None:
    """Writes one or more episodes. ``path`` appears, or is replaced, only once the file is whole."""
    with (
        replacing(path, temporary) as unfinished,
        writing(unfinished, libver=("v110", "v110")) as (file, check_disk),
    ):
        file.attrs.update(format=_text(FORMAT_NAME), format_version=FORMAT_VERSION, info=_text(to_json(info)))
        columns: dict[str, Column] = {}

        def append(arrays: dict[str, NDArray[Any]]) -> None:
            for name, rows in arrays.items():
                if name not in columns:
                    columns[name] = Column(file, name, rows, threads)
                columns[name].append(rows)

        ends = np.zeros((2, 1), np.int64)
        append({"frame_offsets": ends[0], "step_offsets": ends[1]})
        for episode in episodes:
            ends += [[len(episode.frames)], [len(episode)]]
            append(episode.columns() | {"frame_offsets": ends[0], "step_offsets": ends[1]})
            check_disk()
        for column in columns.values():
            column.flush()
