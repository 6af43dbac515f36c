"""Holding out whole episodes."""

import numpy as np
from numpy.typing import NDArray

from cswm_rl.data.trajectories import Index


def held_out_episodes(steps: Index, share: float, barred: NDArray[np.bool_] | None = None) -> list[int]:
    """Episodes that hold about ``share`` of the steps, never all of them, and none that is ``barred``.

    The choice ignores the training seed, so that all runs on a buffer are scored on the same episodes.
    """
    chosen: list[int] = []
    total, held = int(steps.sum()), 0
    # RandomState's stream is frozen across NumPy versions.
    for episode in np.random.RandomState(0).permutation(len(steps)).tolist():
        if held >= share * total - 1e-6:
            break
        if (barred is None or not barred[episode]) and held + steps[episode] <= max(0.5, (1 + share) / 2) * total:
            chosen.append(episode)
            held += steps[episode]
    return sorted(chosen)
