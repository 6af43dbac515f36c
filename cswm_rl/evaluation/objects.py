"""Detection and prediction in pixels, against true boxes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cswm_rl.data.trajectories import Index
from cswm_rl.metrics.detection import Boxes, detection_scores
from cswm_rl.models.objects.layout import Objects
from cswm_rl.simulation.rollouts import Rollouts

COLUMN = "state/boxes"
MOST_WINDOWS = 4000


def as_boxes(found: Objects, shift: Tensor | None = None) -> Boxes:
    boxes = found.boxes if shift is None else found.boxes + torch.nn.functional.pad(shift, (0, 2))
    return np.asarray(boxes.where(found.present[..., None], torch.nan).cpu().numpy())


def score_boxes(rollouts: Rollouts, true: Boxes) -> dict[str, Any]:
    """``true`` has ``[N, 4]`` boxes for each row. A fifth number is 0 for those that need not be found."""

    def scores(boxes: Boxes, rows: Index) -> dict[str, Any]:
        targets = true[rows, :, 4] > 0 if true.shape[2] > 4 else np.ones(true[rows].shape[:2], bool)
        return detection_scores(boxes, true[rows, :, :4], targets)

    model, starts, steps = rollouts.model, rollouts.starts[:MOST_WINDOWS], [each - 1 for each in rollouts.horizons]
    found, predicted = model.objects(rollouts.slots[starts]), []
    for path in rollouts.paths(rollouts.starts) if steps else ():
        predicted.append(as_boxes(model.objects(path[:, steps])))
        if sum(map(len, predicted)) >= len(starts):
            break
    prediction = {}
    for number, horizon in enumerate(rollouts.horizons):
        if not len(windows := np.flatnonzero(rollouts.lengths[:MOST_WINDOWS] >= horizon)):
            continue
        guesses = (np.concatenate(predicted)[:, number], as_boxes(found), as_boxes(found, horizon * found.velocities))
        ours, still, steady = (scores(boxes[windows], starts[windows] + horizon) for boxes in guesses)
        trivial = 1 - max(still["f"], steady["f"])
        prediction[str(horizon)] = {
            "misses": 1 - ours["f"],
            "error": ours["error"],
            "stay_still": 1 - still["f"],
            "keep_velocity": 1 - steady["f"],
            "share_of_trivial": (1 - ours["f"]) / trivial if trivial else None,
        }
    return {"detection": scores(as_boxes(found), starts), "prediction": prediction}


def object_scores(rollouts: Rollouts) -> dict[str, Any] | None:
    buffers = rollouts.data.buffers
    if not (rollouts.model.spec.has_objects and all(COLUMN in buffer.column_names for buffer in buffers)):
        return None
    columns = [buffer.column(COLUMN).astype(np.float32) for buffer in buffers]
    most = max(column.shape[1] for column in columns)
    padded = [np.pad(each, ((0, 0), (0, most - each.shape[1]), (0, 0)), constant_values=np.nan) for each in columns]
    return score_boxes(rollouts, np.concatenate(padded))
