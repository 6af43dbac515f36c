"""Actions from sources that do not declare their space."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cswm_data.importers.config import ImportConfig
from cswm_envs.errors import InputError
from cswm_envs.spec import MAX_DISCRETE_ACTIONS, ActionSpec

OPTIONS = ("action_kind", "num_actions")
FEW_ACTIONS = 64  # Integers past this pass for indices only if half of all smaller ones occur.


class ActionReader:
    """Works out a spec from all of a source's actions, one row a step, and then turns rows into stored actions.

    ``float_indices`` says that the format may store indices as floats.
    """

    def __init__(self, values: NDArray[Any], config: ImportConfig, float_indices: bool) -> None:
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise InputError(f"{config.source} has actions that are not finite numbers.")
        if config.num_actions and config.action_kind == "continuous":
            raise InputError(
                "--num-actions counts discrete actions, and --action-kind is continuous. Give one of them."
            )
        rows = values.reshape(len(values), -1).astype(np.float64)
        whole, width = bool((rows == np.rint(rows)).all()), rows.shape[1]
        self._one_hot = width > 1 and bool(np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all())
        self._lowest = rows.min(axis=0).clip(max=0)
        found = f"{config.source} has actions of {width} {values.dtype} numbers from {rows.min():g} to {rows.max():g}"
        kind = config.action_kind or ("discrete" if config.num_actions or self._one_hot else None)
        if not kind and (not whole or (values.dtype.kind == "f" and (width > 1 or rows.min() < 0))):
            kind = "continuous"
        if kind == "continuous":
            self.spec = ActionSpec("continuous", width)
            return
        plausible = width == 1 and rows.min() >= 0 and rows.max() < max(FEW_ACTIONS, 2 * len(np.unique(rows)))
        if not kind and rows.any() and not (plausible and (float_indices or values.dtype.kind != "f")):
            raise InputError(f"{found}, which could be discrete or continuous. Say which with --action-kind.")
        self._choices = rows.max(axis=0) - self._lowest + 1
        needed = width if self._one_hot else self._choices.prod()
        count = config.num_actions or needed
        if not whole or not needed <= count <= MAX_DISCRETE_ACTIONS:
            raise InputError(
                f"{found}, which are not indices below {min(count, MAX_DISCRETE_ACTIONS):.0f}. "
                "Check --num-actions and --action-kind."
            )
        self.spec = ActionSpec("discrete", int(count)) if count > 1 else ActionSpec("none")

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        rows = values.reshape(len(values), -1) if len(values) else np.zeros((0, len(self._lowest)))
        if self.spec.kind == "continuous":
            return rows
        if self._one_hot:
            return np.asarray(rows.argmax(axis=1))
        return np.asarray(np.ravel_multi_index(tuple((rows - self._lowest).astype(int).T), self._choices.astype(int)))
