"""Which object of one step is which of the next, and so what each slot should predict."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cswm_rl.models.objects.layout import KIND, PRESENT, VX, X, Y

OTHER_KIND, LEEWAY = 3.0, 0.04  # In pixels, and as a share of the frame's side.

Places = NDArray[np.int16]


@njit(cache=True, nogil=True)
def successors(now: NDArray[np.float32], then: NDArray[np.float32], side: int) -> Places:
    """``[N, K]``: each measured object's place among those of the next step, or -1. The surest pairs are made first."""
    count, slots = now.shape[:2]
    found, costs = np.empty((count, slots), np.int16), np.empty((slots, slots))
    for n in range(count):
        for i in range(slots):
            found[n, i] = -1
            for j in range(slots):
                x, y = then[n, j, X] - then[n, j, VX] - now[n, i, X], then[n, j, Y] - then[n, j, VX + 1] - now[n, i, Y]
                miss, alike = max(abs(x), abs(y)), now[n, i, KIND] == then[n, j, KIND]
                near = now[n, i, PRESENT] * then[n, j, PRESENT] > 0 and miss <= LEEWAY * side * alike
                costs[i, j] = miss + OTHER_KIND * (not alike) if near else np.inf
        limit = 0.0
        while limit < np.inf:
            nearest = np.inf
            for i in range(slots):
                for j in range(slots if found[n, i] < 0 else 0):
                    if costs[i, j] <= limit:
                        found[n, i] = j
                        for other in range(slots):
                            costs[other, j] = np.inf
                        break
                    nearest = min(nearest, costs[i, j])
            limit = nearest
    return found


@njit(cache=True, nogil=True)
def futures(kinds: Places, counts: Places, following: Places, steps: int) -> Places:
    """``[rows, steps, K]``: where what is in each slot at a row is found at the next rows, or -1 while it is absent.

    A row's first ``counts`` slots hold objects, and vacancies follow. A new object goes to the free slot of its kind
    that was in use most lately, so that what blinks or wraps around keeps its own.
    """
    rows, slots = kinds.shape
    places, at = np.empty((rows, steps, slots), np.int16), np.empty(slots, np.int64)
    used, claimed = np.empty(slots, np.int64), np.empty(slots, np.int64)
    for row in range(rows):
        for slot in range(slots):
            at[slot], used[slot], claimed[slot] = slot if slot < counts[row] else -1, 0, -1
        for step in range(steps):
            now = min(row + step, rows - 2)  # No window reaches past the last row.
            for slot in range(slots):
                if at[slot] >= 0:
                    at[slot], used[slot] = following[now, at[slot]], step + 1
                    if at[slot] >= 0:
                        claimed[at[slot]] = step
            for new in range(counts[now + 1]):
                best = -1
                for slot in range(0 if claimed[new] == step else slots):
                    # One that has only just gone would have to jump, with no step of absence between.
                    free = at[slot] < 0 and used[slot] <= step and kinds[row, slot] == kinds[now + 1, new]
                    if free and (best < 0 or used[slot] > used[best]):
                        best = slot
                if best >= 0:
                    at[best] = new
            for slot in range(slots):
                places[row, step, slot] = at[slot]
    return places
