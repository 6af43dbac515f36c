"""Scoring a dissimilarity on images that it was not learned from, beside HOG. Labels and positions enter only here."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cswm_envs.mnist import load_digits
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.evaluation.true_state import object_coordinates
from cswm_rl.models.calibration import untrained_model
from cswm_rl.models.world_model import WorldModel
from cswm_rl.runs.seen import Seen
from cswm_rl.similarity.features import Vectors, embedded, embeddings, hog_features
from cswm_rl.similarity.hog import hog_of

ANCHORS_A_BLOCK = 500
MOST_QUERIES, MOST_GALLERY = 2000, 10_000


def retrieval_auc(features: Vectors, labels: NDArray[Any]) -> float:
    """The mean over anchors of the chance that another of its class is nearer than one of another. Ties count half."""
    from sklearn.metrics import euclidean_distances

    areas = []
    features = features.astype(np.float64) - features.mean(axis=0)
    for start in range(0, len(features), ANCHORS_A_BLOCK):
        for anchor, distances in enumerate(
            euclidean_distances(features[start : start + ANCHORS_A_BLOCK], features), start
        ):
            same = labels == labels[anchor]
            others, same[anchor] = np.sort(distances[~same]), False
            if len(others) and same.any():
                own = np.sort(distances[same])
                nearer = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
                areas.append(1 - nearer.mean() / (2 * len(others)))
    return float(np.mean(areas))


def digit_scores(model: WorldModel, folder: Path | None, seen: Seen, name: str) -> dict[str, Any]:
    images, labels = load_digits(folder, "test")
    new = ~seen.has_frames(images[:, None])
    if not new.any():
        return {}
    frames, labels = images[new, None], labels[new]
    return {"auc": {"hog": retrieval_auc(hog_of(frames), labels), name: retrieval_auc(embedded(model, frames), labels)}}


def position_scores(
    model: WorldModel, data: Trajectories, training: Index, held_out: Index, seen: Seen, name: str
) -> dict[str, Any]:
    """The mean absolute error of the object coordinates that each held-out frame takes from its nearest training frame.

    Frames with a copy in any training are left out, since every method finds that.
    """
    from sklearn.metrics import pairwise_distances_argmin

    if not (coordinates := object_coordinates(data.buffers[0])):
        return {}
    truth, rng = np.stack(list(coordinates.values()), axis=1), np.random.RandomState(0)
    gallery, queries = (rng.permutation(rows[~np.isnan(truth[rows]).any(axis=1)]) for rows in (training, held_out))
    gallery, queries = (
        gallery[:MOST_GALLERY],
        queries[~np.isin(data.frame_ids[queries], seen.frames)][:MOST_QUERIES],
    )
    if not len(gallery) or not len(queries):
        return {}
    untrained = untrained_model(model, 0, lambda: torch.from_numpy(data.frames[gallery[:MOST_QUERIES]]))
    neighbours = {
        "hog": pairwise_distances_argmin(hog_features(data, queries), hog_features(data, gallery)),
        name: pairwise_distances_argmin(embeddings(model, data, queries), embeddings(model, data, gallery)),
        "untrained": pairwise_distances_argmin(
            embeddings(untrained, data, queries), embeddings(untrained, data, gallery)
        ),
        "best": pairwise_distances_argmin(truth[queries], truth[gallery], metric="manhattan"),
        "random": rng.randint(len(gallery), size=len(queries)),
    }
    errors = {key: float(np.abs(truth[queries] - truth[gallery[chosen]]).mean()) for key, chosen in neighbours.items()}
    return {"position_error": errors}
