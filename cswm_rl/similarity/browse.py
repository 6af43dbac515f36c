"""The ``browse`` verb: nearest images, the images between two, and the surrogate classes."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import pdist, squareform

from cswm_data.image_folders import read_as_frame
from cswm_data.output import FileOutput
from cswm_data.schema import checked
from cswm_envs.errors import InputError
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.runs.holding_out import split_episodes
from cswm_rl.runs.record import CLASSES, IMAGES, NAMES
from cswm_rl.runs.run import Run
from cswm_rl.runs.slot_pictures import as_rgb, tiled
from cswm_rl.runs.sources import require_unchanged
from cswm_rl.runs.tensor_files import read_tensors
from cswm_rl.similarity.config import BrowseConfig
from cswm_rl.similarity.features import Vectors, embedded, embeddings
from cswm_rl.similarity.surrogates import Classes, poset

PATH_CANDIDATES = 2000
HOP_POWER = 6  # A long hop then costs more than any chain of short ones.
PICTURED_SIDE = 100

Frame = NDArray[np.uint8]


def path_between(features: Vectors, start: Vectors, end: Vectors) -> Index:
    """The chain of short hops from one vector to another, among the features that lie most nearly between them."""
    detours = np.linalg.norm(features - start, axis=1) + np.linalg.norm(features - end, axis=1)
    candidates = detours.argsort(kind="stable")[:PATH_CANDIDATES]
    hops = squareform(pdist(np.vstack([start, end, features[candidates]])))
    _, previous = dijkstra(csr_array((hops + 1e-6) ** HOP_POWER), indices=1, return_predecessors=True)
    chain = [previous[0]]
    while chain[-1] != 1:
        chain.append(previous[chain[-1]])
    return np.asarray(candidates[np.array(chain[:-1], int) - 2])


def _evenly(rows: Index, count: int) -> Index:
    return rows if len(rows) <= count else rows[np.linspace(0, len(rows) - 1, count).round().astype(int)]


class _Collection:
    """A run's images, numbered as the frames of its buffers are."""

    def __init__(self, opened: Run) -> None:
        self.run, self.record, self.model = opened.path, opened.record, opened.model
        run, buffers = opened.path, opened.buffers
        self.data = Trajectories(
            buffers, replace(self.record.recipe.stacking, depth=1), observation=self.record.observation
        )
        require_unchanged(buffers, self.record, run)
        self._names = json.loads((run / NAMES).read_bytes()) if buffers[0].path == (run / IMAGES).resolve() else None
        self._distinct = np.sort(np.unique(self.data.frame_ids, return_index=True)[1])

    @cached_property
    def _features(self) -> Vectors:
        return embeddings(self.model, self.data, self._distinct)

    def describe(self, row: int) -> dict[str, Any]:
        episode = int(self.data.episode_of_row[row])
        name = self._names[row] if self._names else f"episode {episode}, step {row - self.data.first_row[episode]}"
        return {"image": int(row), "name": name}

    def frame(self, asked: str) -> Frame:
        if not asked.isdecimal():
            return read_as_frame(Path(asked), self.record.observation)
        if int(asked) >= len(self.data.frame_ids):
            raise InputError(f"{self.run} has images 0 to {len(self.data.frame_ids) - 1}, and not {asked}.")
        return np.asarray(self.data.frames[np.array([int(asked)])][0])

    def nearest(self, frame: Frame, count: int) -> tuple[dict[str, Any], list[list[Frame]]]:
        distances = np.linalg.norm(self._features - embedded(self.model, frame[None]), axis=1)
        order = distances.argsort(kind="stable")[:count]
        found = [self.describe(self._distinct[place]) | {"distance": float(distances[place])} for place in order]
        return {"nearest": found}, [[frame, *self.data.frames[self._distinct[order]]]]

    def between(self, ends: Sequence[Frame], count: int) -> tuple[dict[str, Any], list[list[Frame]]]:
        rows = self._distinct[path_between(self._features, *embedded(self.model, np.array(ends)))]
        rows = _evenly(
            rows[[not any(np.array_equal(frame, end) for end in ends) for frame in self.data.frames[rows]]], count
        )
        return {"between": list(map(self.describe, rows))}, [[ends[0], *self.data.frames[rows], ends[1]]]

    def classes(self, count: int) -> tuple[dict[str, Any], list[list[Frame]]]:
        if not self.record.recipe.similarity:
            raise InputError(
                f"{self.run} has no surrogate classes. Give --nearest or --between, or run cswm similarity."
            )
        classes = Classes(**{name: tensor.numpy() for name, tensor in read_tensors(self.run / CLASSES).items()})
        rows = self.data.state_rows(split_episodes(self.data.buffers, self.record.data)[0])
        features, found, pictured = embeddings(self.model, self.data, rows), [], []
        for label, medoid in enumerate(classes.medoids):
            members, tied = rows[classes.labels == label], rows[poset(features, classes, label)]
            found.append({"medoid": self.describe(rows[medoid]), "members": members.tolist(), "poset": tied.tolist()})
            shown = [rows[medoid], *_evenly(members[members != rows[medoid]], count // 2), *_evenly(tied, count // 2)]
            pictured.append(list(self.data.frames[np.array(shown)]))
        return {"classes": found}, pictured


def _picture(rows: list[list[Frame]], palette: str | None) -> Image.Image:
    grid = np.full((len(rows), max(map(len, rows)), *rows[0][0].shape), 255, np.uint8)
    for line, frames in zip(grid, rows, strict=True):
        line[: len(frames)] = frames
    zoom = max(1, PICTURED_SIDE // max(grid.shape[3:]))
    return Image.fromarray(tiled(as_rgb(grid, palette).repeat(zoom, axis=2).repeat(zoom, axis=3)))


def browse(config: BrowseConfig) -> dict[str, Any]:
    """Writes a picture, and returns what ``cswm browse --json`` prints. Copies of an image are shown once."""
    config = checked(config)
    if config.nearest is not None and config.between:
        raise InputError("--nearest and --between each make a picture. Give one of them.")
    out = config.out or Path(
        "nearest.png" if config.nearest is not None else "between.png" if config.between else "classes.png"
    )
    if out.suffix.lower() != ".png":
        raise InputError(f"The picture is a PNG file. Give --out a name such as {out.with_suffix('.png')}.")
    images = _Collection(Run(config.run))
    inputs = [Path(asked) for asked in (config.nearest, *(config.between or ())) if asked]
    with FileOutput(out, config.overwrite, inputs).writing() as temporary:
        if config.nearest is not None:
            result, rows = images.nearest(images.frame(config.nearest), config.count)
        elif config.between:
            result, rows = images.between(list(map(images.frame, config.between)), config.count)
        else:
            result, rows = images.classes(config.count)
        _picture(rows, images.record.observation.palette).save(temporary, "PNG")
    return result | {"picture": str(out)}
