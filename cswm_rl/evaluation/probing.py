"""How well true object coordinates can be read from a model's slots, and from which of them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.evaluation.true_state import object_coordinates
from cswm_rl.metrics.probes import concentration, probe_r2, slot_importance
from cswm_rl.training.rollouts import EncodedStates, Rollouts
from cswm_rl.training.run_folder import new_model
from cswm_rl.training.trainer import ADAPTATION_FRAMES

MOST_ROWS = 20_000


def _targets(data: Trajectories, rows: Index) -> dict[str, Tensor]:
    known = [object_coordinates(buffer) for buffer in data.buffers]
    shared = [name for name in known[0] if all(name in each for each in known)]
    return {name: torch.from_numpy(np.concatenate([each[name] for each in known])[rows]) for name in shared}


def _r2(slots: Tensor, targets: dict[str, Tensor], episodes: Tensor) -> dict[str, float]:
    scores = {name: probe_r2(slots, target, episodes) for name, target in targets.items()}
    return {name: score for name, score in scores.items() if score is not None}


def probe_scores(rollouts: Rollouts, seed: int) -> dict[str, Any]:
    """For each coordinate that every buffer stores and that varies. The baseline is the model before training."""
    data, shuffled = rollouts.data, np.random.RandomState(0).permutation(rollouts.slots.rows)
    rows = np.sort(shuffled[:MOST_ROWS])
    slots, targets, episodes = rollouts.slots[rows], _targets(data, rows), torch.from_numpy(data.episode_of_row[rows])
    if not (probes := _r2(slots, targets, episodes)):
        return {"probes": {}, "untrained_probes": {}, "compactness": None, "modularity": None}
    untrained = new_model(rollouts.model.spec, seed).eval()
    untrained.encoder.adapt(torch.from_numpy(data.frames[shuffled[:ADAPTATION_FRAMES]]))
    untrained.to(next(rollouts.model.parameters()).device)
    objects: dict[str, Tensor] = {}
    for name in probes:
        owner = name.rpartition("_")[0]
        objects[owner] = objects.get(owner, 0) + slot_importance(slots, targets[name])
    importance = torch.stack(list(objects.values()))
    return {
        "probes": probes,
        "untrained_probes": _r2(EncodedStates(untrained, data, rows)[rows], targets, episodes),
        "compactness": concentration(importance),
        "modularity": concentration(importance.T),
    }
