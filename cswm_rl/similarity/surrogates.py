"""Surrogate classes: groups of images that are surely alike. Images in none have the label -1."""

from dataclasses import dataclass

import numpy as np

from cswm_envs.errors import InputError
from cswm_rl.data.trajectories import Index
from cswm_rl.similarity.features import Vectors

UNLABELLED = -1
SUBSAMPLE, NEIGHBOURHOODS = 4000, 1000  # The quadratic work is done on these many.
LARGEST_NEIGHBOURHOOD = 0.05
COVERAGE = 1.6  # With many classes, a neighbourhood is this many times a class's equal share.
DISTANCE_SCALE = 8.0  # The median distance within neighbourhoods, in s = exp(-distance).
LEAST_MERGED_SIMILARITY = 0.5
LEAST_CLASS_SHARE = 0.1  # Of the mean size.
LABELLED_SHARE = 0.7
NEAR_MEDOIDS = 3


@dataclass(frozen=True)
class Classes:
    labels: Index
    medoids: Index
    """Each class's most central member."""
    near: Index
    """``[N, Z]``: the classes of each image's nearest medoids."""


def _merged(members: Vectors, similarity: Vectors, most: int) -> list[Vectors]:
    """Merges ``[M, N]`` neighbourhoods, the most overlapping first, until a class would be half as tight as its parts.

    A class is given as the share of its neighbourhoods that hold each image.
    """
    from sklearn.cluster import AgglomerativeClustering

    def inner(held: Vectors) -> float:
        inside = np.flatnonzero(held)
        return float(similarity[np.ix_(inside, inside)].mean())

    overlap = members @ members.T / members[0].sum()
    tree = AgglomerativeClustering(1, metric="precomputed", linkage="average", compute_distances=True).fit(1 - overlap)
    open_classes = {number: (held, 1, inner(held)) for number, held in enumerate(members)}
    for number, (pair, apart) in enumerate(zip(tree.children_, tree.distances_, strict=True), start=len(members)):
        if apart < 1 and all(part in open_classes for part in pair):
            held, count, tightness = (
                first + second for first, second in zip(*map(open_classes.get, pair), strict=True)
            )
            if inner(held) >= LEAST_MERGED_SIMILARITY * tightness / count:
                open_classes = {key: value for key, value in open_classes.items() if key not in pair}
                open_classes[number] = (held, count, tightness)
    largest = sorted(open_classes.values(), key=lambda each: -each[1])[:most]
    return [held / count for held, count, _ in largest]


def first_classes(features: Vectors, most: int, rng: np.random.Generator) -> Classes:
    """From neighbourhoods in a subsample. Every image takes the label of its nearest there."""
    from sklearn.metrics import euclidean_distances, pairwise_distances_argmin

    sample = features[rng.permutation(len(features))[:SUBSAMPLE]]
    distances, size = (
        euclidean_distances(sample),
        max(2, round(min(LARGEST_NEIGHBOURHOOD, COVERAGE / most) * len(sample))),
    )
    nearest = distances[:NEIGHBOURHOODS].argpartition(size, axis=1)[:, :size]
    members = np.zeros((len(nearest), len(sample)), np.float32)
    np.put_along_axis(members, nearest, 1, axis=1)
    typical = np.median(np.take_along_axis(distances[: len(nearest)], nearest, axis=1)) + 1e-6
    similarity = np.exp(distances * np.float32(-DISTANCE_SCALE / typical), out=distances)
    np.fill_diagonal(similarity, 0)
    shares = np.array(_merged(members, similarity, most))
    labels = np.where(shares.max(axis=0) >= 0.5, shares.argmax(axis=0), UNLABELLED)
    return _with_medoids(features, labels[pairwise_distances_argmin(features, sample)])


def regrouped(features: Vectors, earlier: Classes) -> Classes:
    """k-means from the earlier classes. Images far from their class's centre are left to the posets."""
    from sklearn.cluster import KMeans

    centres = np.array([features[earlier.labels == label].mean(axis=0) for label in range(len(earlier.medoids))])
    means = KMeans(len(centres), init=centres, max_iter=20).fit(features)
    labels = means.labels_.astype(np.int64)
    distances = np.linalg.norm(features - means.cluster_centers_[labels], axis=1)
    for label in np.unique(labels):
        inside = means.labels_ == label
        labels[inside & (distances > np.quantile(distances[inside], LABELLED_SHARE))] = UNLABELLED
    return _with_medoids(features, labels)


def _with_medoids(features: Vectors, labels: Index) -> Classes:
    """Dissolves the classes below the least size, and numbers the rest from the largest."""
    from sklearn.neighbors import NearestNeighbors

    sizes = np.bincount(labels[labels != UNLABELLED], minlength=1)
    kept = np.argsort(-sizes, kind="stable")[: (sizes >= max(1, LEAST_CLASS_SHARE * sizes.mean())).sum()]
    renumbered, medoids = np.full(len(labels), UNLABELLED), []
    for number, label in enumerate(kept):
        inside = np.flatnonzero(labels == label)
        renumbered[inside] = number
        # The member nearest the mean has the least sum of squared distances to the others.
        medoids.append(inside[np.linalg.norm(features[inside] - features[inside].mean(axis=0), axis=1).argmin()])
    if len(medoids) < 2:
        raise InputError("The images form one group, so there is nothing to tell apart. Give more varied ones.")
    search = NearestNeighbors(n_neighbors=min(NEAR_MEDOIDS, len(medoids) - 1)).fit(features[medoids])
    return Classes(renumbered, np.array(medoids), search.kneighbors(features, return_distance=False))


def poset(features: Vectors, classes: Classes, label: int) -> Index:
    """The unlabelled images that are tied to a class, from the most like it to the least."""
    tied = np.flatnonzero((classes.labels == UNLABELLED) & (classes.near == label).any(axis=1))
    return np.asarray(tied[np.linalg.norm(features[tied] - features[classes.medoids[label]], axis=1).argsort()])
