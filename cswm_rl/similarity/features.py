"""Vectors between which the Euclidean distance is a dissimilarity."""

from collections.abc import Iterator

import numpy as np
import torch
from joblib import Parallel, delayed
from numpy.typing import NDArray
from skimage.feature import hog
from sklearn.decomposition import PCA

from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.models.world_model import WorldModel

Vectors = NDArray[np.float32]

BLOCK = 1000
CELLS = 7
PARALLEL_IMAGES = 5000
PRINCIPAL_SIZE, WHITENED_SIZE = 128, 32  # Whitening magnifies the later components, which are mostly noise.


def frame_blocks(data: Trajectories, rows: Index) -> Iterator[NDArray[np.uint8]]:
    return (data.frames[rows[start : start + BLOCK]] for start in range(0, len(rows), BLOCK))


def hog_of(frames: NDArray[np.uint8]) -> Vectors:
    """Nine orientations in 7x7 cells, normalised in blocks of 2x2."""
    cell = [max(2, side // CELLS) for side in frames.shape[2:]]
    return np.array([hog(frame, pixels_per_cell=cell, cells_per_block=(2, 2), channel_axis=0) for frame in frames], "f")


def _hog_blocks(data: Trajectories, rows: Index) -> Iterator[Vectors]:
    workers = Parallel(-1 if len(rows) > PARALLEL_IMAGES else 1, return_as="generator")
    yield from workers(map(delayed(hog_of), frame_blocks(data, rows)))


def hog_features(data: Trajectories, rows: Index) -> Vectors:
    return np.concatenate(list(_hog_blocks(data, rows)))


def principal_hog(data: Trajectories, rows: Index, whiten: bool) -> Vectors:
    """HOG's leading principal components, which keep its distances in a tenth of the memory."""
    sample = hog_features(data, rows[:: 1 + len(rows) // PARALLEL_IMAGES])
    size = min(WHITENED_SIZE if whiten else PRINCIPAL_SIZE, len(sample) // 2, sample.shape[1])
    with np.errstate(invalid="ignore"):  # Blank images have no variance to share out.
        axes = PCA(size, svd_solver="randomized", random_state=0).fit(sample)
    spread = np.sqrt(axes.explained_variance_ + 1e-3 * axes.explained_variance_[0] + 1e-12) if whiten else 1
    return np.concatenate([axes.transform(block) / spread for block in _hog_blocks(data, rows)], dtype=np.float32)


def embedded(model: WorldModel, frames: NDArray[np.uint8]) -> Vectors:
    """Each frame fills the whole of the model's stack, so that time plays no part."""
    with torch.no_grad():
        return model.encode(np.tile(frames, (1, model.spec.stack, 1, 1))).flatten(1).cpu().numpy()


def embeddings(model: WorldModel, data: Trajectories, rows: Index) -> Vectors:
    return np.concatenate([embedded(model, frames) for frames in frame_blocks(data, rows)])
