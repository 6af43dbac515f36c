"""Boxes against true boxes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

NEAR_PIXELS, EXCUSING_MARGIN = 5.0, 2.0

Boxes = NDArray[np.floating[Any]]
"""Left, top, width and height on the last axis. Rows of NaN stand for no box."""


def centres(boxes: Boxes) -> Boxes:
    return boxes[..., :2] + boxes[..., 2:4] / 2


def overlaps(ours: Boxes, theirs: Boxes) -> Boxes:
    """Intersection over union, row by row."""
    starts = np.maximum(ours[:, :2], theirs[:, :2])
    shared = (np.minimum(ours[:, :2] + ours[:, 2:], theirs[:, :2] + theirs[:, 2:]) - starts).clip(min=0).prod(axis=1)
    return np.asarray(shared / (ours[:, 2:].prod(axis=1) + theirs[:, 2:].prod(axis=1) - shared))


@dataclass(frozen=True)
class Matches:
    """Of ``[T, K]`` detections and ``[T, N]`` true boxes."""

    partners: NDArray[np.int64]
    """For each detection, the target that it hit, or -1."""
    false: NDArray[np.bool_]
    missed: NDArray[np.bool_]

    @property
    def f_score(self) -> float:
        doubled = 2 * int((self.partners >= 0).sum())
        return doubled / total if (total := doubled + int(self.false.sum() + self.missed.sum())) else 1.0


def match(found: Boxes, true: Boxes, is_target: NDArray[np.bool_]) -> Matches:
    """One to one. A hit is within 5 pixels of a target's centre, or within half its diagonal if that is more.

    Any other detection is false, unless its centre is within 2 pixels of a true box that is no target.
    """
    partners, false = np.full(found.shape[:2], -1), ~np.isnan(found[..., 0])
    missed = is_target & ~np.isnan(true[..., 0])
    for step, (boxes, truth) in enumerate(zip(found, true, strict=True)):
        ours, targets = np.flatnonzero(false[step]), np.flatnonzero(missed[step])
        offsets = centres(boxes[ours])[:, None] - centres(truth)
        distances = np.hypot(*offsets[:, targets].T).T
        near = distances <= np.maximum(NEAR_PIXELS, np.hypot(*truth[targets, 2:].T) / 2)
        rows, columns = linear_sum_assignment(np.where(near, distances, 1e6))
        rows, columns = rows[near[rows, columns]], columns[near[rows, columns]]
        partners[step, ours[rows]], missed[step, targets[columns]] = targets[columns], False
        excused = ((np.abs(offsets) <= truth[:, 2:] / 2 + EXCUSING_MARGIN).all(axis=2) & ~is_target[step]).any(axis=1)
        false[step, ours] = ~excused & (partners[step, ours] < 0)
    return Matches(partners, false, missed)


def detection_scores(found: Boxes, true: Boxes, is_target: NDArray[np.bool_]) -> dict[str, float | None]:
    """F, and the hits' median overlap and error in pixels."""
    matches = match(found, true, is_target)
    steps, places = np.nonzero(matches.partners >= 0)
    ours, theirs = found[steps, places], true[steps, matches.partners[steps, places]]
    measures = {"overlap": overlaps(ours, theirs), "error": np.hypot(*(centres(ours) - centres(theirs)).T)}
    return {"f": matches.f_score} | {
        name: float(np.median(each)) if len(ours) else None for name, each in measures.items()
    }
