"""Actions from sources that do not declare their space."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cswm_envs.errors import InputError
from cswm_envs.spec import MAX_DISCRETE_ACTIONS, ActionSpec


def infer_actions(values: NDArray[Any], count: int | None, source: object) -> ActionSpec:
    """For one row a step. Single whole numbers are indices, unless they are floats and some are negative."""
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise InputError(f"{source} has actions that are not finite numbers.")
    rows = values.reshape(len(values), -1)
    indices = rows.shape[1] == 1 and (rows == rows.astype(np.int64)).all() and rows.min() >= 0
    if not indices and not count:
        return ActionSpec("continuous", rows.shape[1])
    needed = int(rows.max()) + 1
    if not indices or not needed <= (count or needed) <= MAX_DISCRETE_ACTIONS:
        raise InputError(
            f"{source} has actions of {rows.shape[1]} numbers from {rows.min()} to {rows.max()}, which are not "
            f"indices below {min(count or needed, MAX_DISCRETE_ACTIONS)}. Check --num-actions."
        )
    return ActionSpec("discrete", count or needed) if (count or needed) > 1 else ActionSpec("none")
