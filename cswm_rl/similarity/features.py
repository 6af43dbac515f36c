"""Vectors between which the Euclidean distance is a dissimilarity."""

from collections.abc import Callable, Iterator
from itertools import islice

import loky
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from torch.nn import functional as F

from cswm_data.collection.workers import ONE_THREAD
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.models.world_model import WorldModel
from cswm_rl.similarity.hog import hog_of

Vectors = NDArray[np.float32]
Descriptor = Callable[[NDArray[np.uint8]], Vectors]

BLOCK = 1000
SAMPLE = 5000
LAYOUT_SIDE, LAYOUT_BLUR = 10, 1.6


def frame_blocks(data: Trajectories, rows: Index) -> Iterator[NDArray[np.uint8]]:
    return (data.frames[rows[start : start + BLOCK]] for start in range(0, len(rows), BLOCK))


def layout_of(frames: NDArray[np.uint8]) -> Vectors:
    """A small, blurred copy. Unlike HOG it keeps colour, and changes gradually as things move."""
    small = F.adaptive_avg_pool2d(torch.tensor(frames, dtype=torch.float32), LAYOUT_SIDE).numpy()
    return np.asarray(gaussian_filter(small, LAYOUT_BLUR, mode="constant", axes=(2, 3))).reshape(len(frames), -1)


def _blocks(describe: Descriptor, data: Trajectories, rows: Index) -> Iterator[Vectors]:
    if describe is not hog_of or len(rows) <= SAMPLE:
        yield from map(describe, frame_blocks(data, rows))
        return
    blocks, workers = frame_blocks(data, rows), loky.cpu_count()
    with loky.ProcessPoolExecutor(workers, env=ONE_THREAD) as pool:
        while some := list(islice(blocks, 4 * workers)):  # So that only a few blocks are in memory.
            yield from pool.map(describe, some)


def hog_features(data: Trajectories, rows: Index) -> Vectors:
    return np.concatenate(list(_blocks(hog_of, data, rows)))


STARTS = {"hog": (hog_of, 128, False), "whitened-hog": (hog_of, 32, True), "layout": (layout_of, 12, True)}
"""A descriptor, how many of its principal components are kept, and whether they are whitened.

HOG's leading components keep its distances in a tenth of the memory. Whitening would magnify the later ones' noise.
"""


def starting_features(start: str, data: Trajectories, rows: Index) -> Vectors:
    from sklearn.decomposition import PCA

    describe, size, whiten = STARTS[start]
    sample = np.concatenate(list(_blocks(describe, data, rows[:: 1 + len(rows) // SAMPLE])))
    with np.errstate(invalid="ignore"):  # Blank images have no variance to share out.
        axes = PCA(min(size, len(sample) // 2, sample.shape[1]), svd_solver="randomized", random_state=0).fit(sample)
    spread = np.sqrt(axes.explained_variance_ + 1e-3 * axes.explained_variance_[0] + 1e-12) if whiten else 1
    return np.concatenate([axes.transform(block) / spread for block in _blocks(describe, data, rows)], dtype=np.float32)


def embedded(model: WorldModel, frames: NDArray[np.uint8]) -> Vectors:
    """Each frame fills the whole of the model's stack, so that time plays no part."""
    with torch.no_grad():
        return model.summarise(model.encode(np.tile(frames, (1, model.spec.stack, 1, 1)))).cpu().numpy()


def embeddings(model: WorldModel, data: Trajectories, rows: Index) -> Vectors:
    return np.concatenate([embedded(model, frames) for frames in frame_blocks(data, rows)])
