"""From the regions of a stack of frames to its objects, each in its seat."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cswm_rl.models.objects.layout import (
    AX,
    COLUMNS,
    CONTROLLED,
    KIND,
    KINDS,
    LOOK,
    MEASURED,
    PLACE,
    PRESENT,
    TRAITS,
    TURNED,
    VELOCITY,
    VX,
    WAS,
    X,
    Y,
)
from cswm_rl.models.objects.regions import Table
from cswm_rl.models.objects.sightings import Rows, nearest_looks, partners_of

BANDS, ROWS = 16, 32
"""A frame is cut into this many bands to tell the controlled object by its place, and into rows to seat objects."""
SURGE, LEEWAY, FLICKER_LEEWAY = 2.5, 2.0, 3.0
"""A move can be this many times a kind's pace, and some pixels more."""
MOST_GONE = 2


class Knowledge(NamedTuple):
    """A *look* is a typical set of traits, and a *kind* is the looks that one object passes through."""

    look_traits: Rows
    look_kinds: Table
    """0 for what is no object."""
    flickers: NDArray[np.bool_]
    """For each look: whether it is drawn only in every other frame."""
    drifts: Rows
    """The usual velocities of those."""
    paces: Rows
    """How far each kind moves in a step at its fastest, or 0 if that is not known."""
    seats: Table
    """How many slots are kept for each kind."""
    vacancies: Rows
    """For each kind that can appear, a row with the look and the place at which it usually does."""
    control: Rows
    """For each kind that the actions move, the share of its motion that they explain."""
    control_by_look: Rows
    control_by_band: Rows
    """These two tell the controlled object from others of its kind."""


@njit(cache=True, nogil=True)
def _follow(newer: Rows, older: Rows, partners: Table, known: Knowledge, side: int) -> None:
    """Gives the newer rows their motion and history. Partners that lie too far off are dropped."""
    drifts, paces, flickers = known.drifts, known.paces, known.flickers
    for n in range(len(newer)):
        for i in range(newer.shape[1]):
            j, look, pace = partners[n, i], int(newer[n, i, LOOK]), paces[int(newer[n, i, KIND])]
            most = FLICKER_LEEWAY if flickers[look] else SURGE * pace + LEEWAY if pace else side
            for axis in range(2):
                newer[n, i, VX + axis] = drifts[look, axis]
                if j >= 0 and abs(newer[n, i, X + axis] - older[n, j, X + axis] - drifts[look, axis]) > most:
                    j = partners[n, i] = -1
            if j >= 0:
                for axis in range(2):
                    newer[n, i, VX + axis] = move = newer[n, i, X + axis] - older[n, j, X + axis]
                    newer[n, i, AX + axis] = (move - older[n, j, VX + axis]) * older[n, j, WAS]
                newer[n, i, WAS], newer[n, i, WAS + 1] = 1, older[n, j, WAS]
                newer[n, i, TURNED], newer[n, i, TURNED + 1] = look != older[n, j, LOOK], older[n, j, TURNED]


def _flickering(rows: Rows, known: Knowledge) -> NDArray[np.bool_]:
    return np.asarray(known.flickers[rows[..., LOOK].astype(int)] & (rows[..., PRESENT] > 0))


def _bridge(newest: Rows, oldest: Rows, known: Knowledge, side: int) -> None:
    """What flickers shows its true velocity across the frame that hides it."""
    partners = partners_of(newest, oldest, side)
    n, i = np.nonzero(_flickering(newest, known) & (partners >= 0) & (newest[..., WAS] == 0))
    leaps = (newest[n, i, PLACE] - oldest[n, partners[n, i], PLACE]) / 2
    usual = (np.abs(np.abs(leaps) - np.abs(newest[n, i, VELOCITY])) <= FLICKER_LEEWAY).all(axis=1)
    newest[n[usual], i[usual], VELOCITY], newest[n[usual], i[usual], WAS + 1] = leaps[usual], 1


def _carried(older: Rows, partners: Table, known: Knowledge) -> Rows:
    """Those that flicker and are hidden now, moved on by a step."""
    hidden, (n, i) = _flickering(older, known), np.nonzero(partners >= 0)
    hidden[n, partners[n, i]] = False
    rows, carried = np.zeros_like(older), older[hidden]
    carried[:, VELOCITY] = known.drifts[carried[:, LOOK].astype(int)]
    carried[:, PLACE] += carried[:, VELOCITY]
    carried[:, AX : WAS + 2] = carried[:, TURNED:] = 0
    rows[hidden] = carried
    return rows


@njit(cache=True, nogil=True)
def _mark_controlled(rows: Rows, known: Knowledge, side: int) -> None:
    """Of each kind that the actions move, the likeliest."""
    control, by_look, by_band = known.control, known.control_by_look, known.control_by_band
    for kind in range(KINDS):
        for n in range(len(rows) if control[kind] else 0):
            best, most = -1, -np.inf
            for i in range(rows.shape[1]):
                if rows[n, i, PRESENT] and rows[n, i, KIND] == kind:
                    merit = by_look[int(rows[n, i, LOOK])]
                    for axis in range(2):
                        merit += by_band[kind, axis, min(max(int(rows[n, i, X + axis] * (BANDS / side)), 0), BANDS - 1)]
                    if merit > most:
                        best, most = i, merit
            if best >= 0:
                rows[n, best, CONTROLLED] = 1


@njit(cache=True, nogil=True)
def _seat(rows: Rows, order: Table, gone: Rows, known: Knowledge, slots: Rows) -> None:
    seats, vacancies = known.seats, known.vacancies
    for n in range(len(rows)):
        turn, first = 0, 0
        for kind in range(KINDS):
            seat, first = first, first + seats[kind]
            while turn < rows.shape[1] and rows[n, order[n, turn], PRESENT] and rows[n, order[n, turn], KIND] == kind:
                for lag in range(2):
                    gone[n, kind, lag] -= rows[n, order[n, turn], WAS + lag]
                if seat < first:
                    for column in range(COLUMNS):
                        slots[n, seat, column] = rows[n, order[n, turn], column]
                    order[n, turn], seat = -1, seat + 1
                turn += 1
            if vacancies[kind, KIND] and seat < first:
                for column in range(COLUMNS):
                    slots[n, seat, column] = vacancies[kind, column]
                for lag in range(2):
                    slots[n, seat, WAS + lag] = min(max(gone[n, kind, lag], 0), MOST_GONE)
        seat = slots.shape[1] - 1
        for guest in range(turn):
            while seat >= 0 and slots[n, seat, KIND]:
                seat -= 1
            for column in range(COLUMNS if seat >= 0 and order[n, guest] >= 0 else 0):
                slots[n, seat, column] = rows[n, order[n, guest], column]


def seated(rows: Rows, earlier_counts: Rows, known: Knowledge, side: int, limit: int) -> Rows:
    """``[N, limit, COLUMNS]``. Each kind fills its own seats in reading order, so that a slot keeps its meaning.

    The next of its seats is its *vacancy*: an absent slot in which one more can appear. An object that finds its
    kind's seats taken gets a free one from the far end. ``earlier_counts`` is ``[N, KINDS, 2]``.
    """
    lines = (rows[..., Y].astype(float) * (ROWS / side)).astype(int)
    reading = np.maximum(lines * 4 * side + (2 * rows[..., X]).astype(int), 0)
    keys = np.where(rows[..., PRESENT], rows[..., KIND], KINDS).astype(int) * 2**20 + reading
    slots = np.zeros((len(rows), limit, COLUMNS), np.float32)
    _seat(rows, keys.argsort(axis=1, kind="stable"), earlier_counts.copy(), known, slots)
    return slots


@njit(cache=True, nogil=True)
def _recognise(rows: Rows, looks: Table, kinds: Table, counts: Rows) -> None:
    for frame in range(len(rows)):
        for i in range(rows.shape[1]):
            kind = kinds[looks[frame, i]]
            rows[frame, i, KIND], rows[frame, i, LOOK] = kind, looks[frame, i]
            rows[frame, i, PRESENT] *= kind > 0
            counts[frame, kind] += rows[frame, i, PRESENT]


def measure(seen: Rows, known: Knowledge, side: int, limit: int) -> Rows:
    """From the ``[2 or 3, N, M, COLUMNS]`` sightings of stacks with the oldest frame first, which it changes."""
    (depth, count, most), counts = seen.shape[:3], np.zeros((3, seen.shape[1], KINDS), np.float32)
    looks = nearest_looks(seen[..., MEASURED:TURNED].reshape(-1, TRAITS).copy(), known.look_traits).reshape(-1, most)
    _recognise(seen.reshape(-1, most, COLUMNS), looks, known.look_kinds, counts[-depth:].reshape(depth * count, KINDS))
    for older, rows in pairwise(seen):
        _follow(rows, older, partners := partners_of(rows, older, side), known, side)
    if known.flickers.any():
        if depth > 2:
            _bridge(rows, seen[0], known, side)
        rows = np.concatenate([rows, _carried(older, partners, known)], axis=1)
    _mark_controlled(rows, known, side)
    return seated(rows, np.moveaxis(counts[1::-1], 0, 2), known, side, limit)
