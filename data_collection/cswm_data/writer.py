"""Streaming episodes into a new buffer file."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from cswm_data.episode import FORMAT_NAME, FORMAT_VERSION, BufferInfo, Episode
from cswm_data.files import replacing
from cswm_data.schema import to_json

CHUNK_BYTES = 2**17
PENDING_BYTES = 2**23


def _append(file: h5py.File, name: str, rows: NDArray[Any]) -> None:
    if name not in file:
        row_shape = rows.shape[1:]
        file.create_dataset(
            name,
            (0, *row_shape),
            rows.dtype,
            maxshape=(None, *row_shape),
            chunks=(max(1, CHUNK_BYTES // rows[0].nbytes), *row_shape),
            compression="gzip",
            compression_opts=3,
            fletcher32=True,
        )
    column = file[name]
    column.resize(len(column) + len(rows), axis=0)
    column[-len(rows) :] = rows


def write_buffer(path: Path, info: BufferInfo, episodes: Iterable[Episode], temporary: Path | None = None) -> None:
    """Writes one or more episodes. ``path`` appears, or is replaced, only once the file is whole."""
    with (
        replacing(path, temporary) as unfinished,
        h5py.File(unfinished, "w", libver=("v110", "v110")) as file,
    ):
        file.attrs.update(format=FORMAT_NAME, format_version=FORMAT_VERSION, info=to_json(info))
        # Short episodes are written together, because each HDF5 call has a fixed cost.
        pending: dict[str, list[NDArray[Any]]] = defaultdict(list)
        pending_bytes, frame_offsets, step_offsets = 0, [0], [0]

        def flush() -> None:
            for name in list(pending):
                _append(file, name, np.concatenate(pending.pop(name)))

        for episode in episodes:
            for name, rows in episode.columns().items():
                pending[name].append(rows)
            frame_offsets.append(frame_offsets[-1] + len(episode.frames))
            step_offsets.append(step_offsets[-1] + len(episode))
            pending_bytes += episode.frames.nbytes
            if pending_bytes >= PENDING_BYTES:
                flush()
                pending_bytes = 0
        flush()
        _append(file, "frame_offsets", np.array(frame_offsets, np.int64))
        _append(file, "step_offsets", np.array(step_offsets, np.int64))
