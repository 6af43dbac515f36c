"""The regions of single frames as boxes with traits, and which of two frames' are the same."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cswm_rl.models.objects.layout import COLUMNS, HEIGHT, MEASURED, PRESENT, STEADY_TRAITS, UNIT, WIDTH, X, Y
from cswm_rl.models.objects.regions import AREA, BOTTOM, LEFT, RED, RIGHT, SUM_X, SUM_XY, SUM_Y, TOP, Table

COLOUR_UNITS, SIZE_UNITS, FILL_UNITS, LEAN_UNITS, SLANT_UNITS = UNIT / 40, UNIT * 1.2, UNIT * 2, UNIT * 6, UNIT * 18
PLACE_UNITS = UNIT * 20  # Along the frame's longer side.
FARTHEST, LEAST_ALIKE = (UNIT * 5) ** 2, (UNIT * 3.5) ** 2
"""As squared distances: a quarter of the frame, and another colour or a quarter of the size."""

Rows = NDArray[np.float32]
"""``COLUMNS`` numbers for each region or object, in the frame's pixels."""


def sightings_of(table: Table) -> Rows:
    """``[N, M, COLUMNS]``. A region in the middle of one over twice as large, such as an eye, is part of that."""
    rows = np.zeros((len(table), max(1, int(table[..., AREA].any(axis=0).sum())), COLUMNS), np.float32)
    _describe(table, rows)
    return rows


@njit(cache=True, nogil=True)
def _describe(table: Table, rows: Rows) -> None:
    for n in range(len(table)):
        for i in range(rows.shape[1]):
            area = table[n, i, AREA]
            if not area:
                break
            width, height = table[n, i, RIGHT] - table[n, i, LEFT], table[n, i, BOTTOM] - table[n, i, TOP]
            x, y, inside = table[n, i, LEFT] + width / 2, table[n, i, TOP] + height / 2, False
            for j in range(i):
                if table[n, j, AREA] <= 2 * area:
                    break
                across, down = abs(x - rows[n, j, X]), abs(y - rows[n, j, Y])
                inside |= across <= rows[n, j, WIDTH] / 2 and down <= rows[n, j, HEIGHT] / 2
            rows[n, i, PRESENT], rows[n, i, X], rows[n, i, Y] = not inside, x, y
            rows[n, i, WIDTH], rows[n, i, HEIGHT] = width, height
            sum_x, sum_y = table[n, i, SUM_X], table[n, i, SUM_Y]
            traits = (
                table[n, i, RED] / area * COLOUR_UNITS,
                table[n, i, RED + 1] / area * COLOUR_UNITS,
                table[n, i, RED + 2] / area * COLOUR_UNITS,
                np.log2(width + 1) * SIZE_UNITS,
                np.log2(height + 1) * SIZE_UNITS,
                area / (width * height) * FILL_UNITS,
                (sum_x / area + 0.5 - x) / width * LEAN_UNITS,
                (sum_y / area + 0.5 - y) / height * LEAN_UNITS,
                (table[n, i, SUM_XY] * area - sum_x * sum_y) / (area * area) / (width * height) * SLANT_UNITS,
            )
            for number, trait in enumerate(traits):
                rows[n, i, MEASURED + number] = np.rint(trait)


@njit(cache=True, nogil=True)
def partners_of(newer: Rows, older: Rows, side: int) -> Table:
    """For each of ``[N, M]`` newer regions, the older one that is the same object, or -1.

    Each must be the other's nearest in place and traits.
    """
    count, most = newer.shape[:2]
    partners, places = np.empty((count, most), np.int64), np.empty((2, most))
    least, nearest = np.empty(most), np.empty(most, np.int64)
    for n in range(count):
        for j in range(most):
            least[j], partners[n, j] = FARTHEST + 1, -1
            for axis in range(2):
                places[axis, j] = np.rint(older[n, j, X + axis] * (PLACE_UNITS / side))
        for i in range(most):
            x, y = np.rint(newer[n, i, X] * (PLACE_UNITS / side)), np.rint(newer[n, i, Y] * (PLACE_UNITS / side))
            best = FARTHEST + 1.0
            for j in range(most if newer[n, i, PRESENT] else 0):
                apart, unlike = (x - places[0, j]) ** 2 + (y - places[1, j]) ** 2, 0.0
                if not older[n, j, PRESENT] or apart >= max(best, least[j]):
                    continue
                for trait in range(MEASURED, MEASURED + STEADY_TRAITS):
                    unlike += (newer[n, i, trait] - older[n, j, trait]) ** 2
                if apart + unlike < best:
                    best, partners[n, i] = apart + unlike, j if unlike <= LEAST_ALIKE else -1
                if apart + unlike < least[j]:
                    least[j], nearest[j] = apart + unlike, i
        for i in range(most):
            if partners[n, i] >= 0 and nearest[partners[n, i]] != i:
                partners[n, i] = -1
    return partners


@njit(cache=True, nogil=True)
def nearest_looks(traits: Rows, look_traits: Rows) -> Table:
    """For ``[N, TRAITS]`` traits. Copies of a sprite lie in a row, and are looked up once."""
    looks, columns, distances = (
        np.zeros(len(traits), np.int64),
        look_traits.T.copy(),
        np.empty(len(look_traits), np.float32),
    )
    for i in range(len(traits)):
        same = i > 0
        for trait in range(len(columns)):
            same = same and traits[i, trait] == traits[i - 1, trait]
        if same:
            looks[i] = looks[i - 1]
            continue
        distances[:] = 0
        for trait in range(len(columns)):
            value = traits[i, trait]
            for look in range(len(distances)):
                distances[look] += (columns[trait, look] - value) * (columns[trait, look] - value)
        for look in range(len(distances)):
            if distances[look] < distances[looks[i]]:
                looks[i] = look
    return looks
