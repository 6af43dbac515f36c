"""Finished runs of episodes, kept on disk until the buffer is whole so that a collection can resume."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cswm_data.episode import Episode, has_row_per_frame
from cswm_data.files import replacing


def piece_path(folder: Path, first_episode: int) -> Path:
    return folder / f"{first_episode}.npz"


def write_piece(path: Path, episodes: list[Episode]) -> None:
    parts = [episode.columns() for episode in episodes]
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    arrays["sizes"] = np.array([(len(episode.frames), len(episode)) for episode in episodes])
    # np.savez_compressed has no setting for the level, and its own is several times slower.
    with (
        replacing(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as piece,
    ):
        for name, array in arrays.items():
            with piece.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def read_piece(path: Path) -> Iterator[Episode]:
    with np.load(path) as piece:
        arrays = dict(piece)
    frame_ends, step_ends = arrays.pop("sizes").cumsum(axis=0)[:-1].T
    parts = [np.split(array, frame_ends if has_row_per_frame(name) else step_ends) for name, array in arrays.items()]
    for columns in zip(*parts, strict=True):
        yield Episode.from_columns(dict(zip(arrays, columns, strict=True)))
