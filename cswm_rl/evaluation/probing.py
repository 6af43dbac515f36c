"""How well true object coordinates can be read from a model's slots."""

import numpy as np
import torch

from cswm_rl.data.trajectories import Trajectories
from cswm_rl.evaluation.true_state import object_coordinates
from cswm_rl.metrics.probes import probe_r2
from cswm_rl.training.rollouts import EncodedEpisodes

MOST_ROWS = 20_000


def probe_scores(slots: EncodedEpisodes, data: Trajectories) -> dict[str, float]:
    """R^2 for each coordinate that every buffer stores and that varies."""
    rows = np.sort(np.random.RandomState(0).permutation(slots.rows)[:MOST_ROWS])
    features, episodes = slots[rows], torch.from_numpy(data.episode_of_row[rows])
    known = [object_coordinates(buffer) for buffer in data.buffers]
    scores = {
        name: probe_r2(features, torch.from_numpy(np.concatenate([each[name] for each in known])[rows]), episodes)
        for name in known[0]
        if all(name in each for each in known)
    }
    return {name: score for name, score in scores.items() if score is not None}
