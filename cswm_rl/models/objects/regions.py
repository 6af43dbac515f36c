"""Connected regions of what is not scenery.

Labelling libraries join pixels that are equal or that touch. These are joined by a table of colours, across gaps.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

LEFT, TOP, RIGHT, BOTTOM, AREA, SUM_X, SUM_Y, SUM_XY, RED, GREEN, BLUE, COLUMNS = range(12)
"""A region's row. RIGHT and BOTTOM lie just outside it, and the colours are sums."""
COLOURS = 256

Bytes = NDArray[np.uint8]
Table = NDArray[np.int64]


class Rules(NamedTuple):
    colours: Bytes
    """[COLOURS, 3]."""
    background: Bytes
    """[H, W]: the usual colour of each pixel, which is scenery there."""
    scenery: Bytes
    """[COLOURS, H, W / 8]: a bit for each place at which a colour is scenery, the lowest first."""
    reaches: Bytes
    """[COLOURS, COLOURS]: pixels of two colours are joined if they are at most this far apart on either axis."""


@njit(cache=True, inline="always")
def _root(parents: NDArray[np.int32], run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@njit(cache=True, nogil=True)
def _runs(frame: Bytes, rules: Rules, runs: NDArray[np.int32], firsts: NDArray[np.int32]) -> None:
    """Fills in the start, the stop and the colour of each run of like pixels, and each row's first run."""
    (height, width), background, scenery, count = frame.shape, rules.background, rules.scenery, 0
    for y in range(height):
        firsts[y], changes = count, np.uint8(0)
        for x in range(width):
            changes |= frame[y, x] ^ background[y, x]
        running = -1
        for x in range(width if changes else 0):
            shown = frame[y, x] != background[y, x] and not scenery[frame[y, x], y, np.uint32(x >> 3)] >> (x & 7) & 1
            colour = int(frame[y, x]) if shown else -1
            if colour != running:
                if running >= 0:
                    runs[count - 1, 1] = x
                if colour >= 0:
                    runs[count, 0], runs[count, 1], runs[count, 2] = x, width, colour
                    count += 1
                running = colour
    firsts[height] = count


@njit(cache=True, nogil=True)
def _join(
    runs: NDArray[np.int32], firsts: NDArray[np.int32], reaches: Bytes, farthest: int, parents: NDArray[np.int32]
) -> None:
    """A region's root is its first run."""
    fresh = np.empty(firsts[-1], np.int32)
    for y in range(len(firsts) - 1):
        # A run that lies under one of its colour reaches nothing new.
        count, over = 0, firsts[max(0, y - 1)]
        for run in range(firsts[y], firsts[y + 1]):
            while over < firsts[y] and runs[over, 1] < runs[run, 1]:
                over += 1
            if over < firsts[y] and runs[over, 0] <= runs[run, 0] and runs[over, 2] == runs[run, 2]:
                parents[run] = parents[over]
            else:
                parents[run], fresh[count], count = run, run, count + 1
        for above in range(max(0, y - farthest), y + 1):
            begin = firsts[above]
            end = firsts[above + 1]
            for number in range(count):
                own = np.uint32(fresh[number])  # Unsigned indices are not checked for counting from the end.
                start, stop, colour = runs[own, 0], runs[own, 1], np.uint32(runs[own, 2])
                while begin < end and runs[np.uint32(begin), 1] + farthest <= start:
                    begin += 1
                other = np.uint32(begin)
                while other < end and runs[other, 0] < stop + farthest:
                    gap = max(y - above, start - runs[other, 1] + 1, runs[other, 0] - stop + 1)
                    if parents[other] != parents[own] and gap <= reaches[colour, np.uint32(runs[other, 2])]:
                        ours, theirs = _root(parents, int(own)), _root(parents, int(other))
                        parents[max(ours, theirs)] = parents[own] = parents[other] = min(ours, theirs)
                    other = np.uint32(other + 1)


@njit(cache=True, nogil=True)
def _measure(
    runs: NDArray[np.int32], firsts: NDArray[np.int32], colours: Bytes, owners: NDArray[np.int32], found: Table
) -> int:
    """Turns ``owners`` from the runs' parents into the numbers of their regions, and counts those."""
    count = 0
    for y in range(len(firsts) - 1):
        for run in range(firsts[y], firsts[y + 1]):
            start, stop, colour = runs[run, 0], runs[run, 1], runs[run, 2]
            if owners[run] == run:
                owners[run] = count
                for column in range(COLUMNS):
                    found[count, column] = 0
                found[count, LEFT], found[count, TOP] = start, y
                count += 1
            else:
                owners[run] = owners[owners[run]]
            own, length = owners[run], stop - start
            found[own, LEFT], found[own, RIGHT] = min(found[own, LEFT], start), max(found[own, RIGHT], stop)
            found[own, BOTTOM], sum_x = y + 1, (start + stop - 1) * length // 2
            found[own, AREA] += length
            found[own, SUM_X] += sum_x
            found[own, SUM_Y] += y * length
            found[own, SUM_XY] += y * sum_x
            for channel in range(3):
                found[own, RED + channel] += length * colours[colour, channel]
    return count


@njit(cache=True, nogil=True)
def _find(frames: Bytes, rules: Rules, farthest: int, table: Table, labels: NDArray[np.int16]) -> None:
    height, width = frames.shape[1:]
    runs, firsts = np.empty((height * width, 3), np.int32), np.empty(height + 1, np.int32)
    owners, found = np.empty(height * width, np.int32), np.empty((height * width, COLUMNS), np.int64)
    largest = np.empty(table.shape[1] + 1, np.int64)
    for number in range(len(frames)):
        _runs(frames[number], rules, runs, firsts)
        _join(runs, firsts, rules.reaches, farthest, owners)
        count = _measure(runs, firsts, rules.colours, owners, found)
        places, kept = np.empty(count, np.int16), 0
        for own in range(count):
            wide, tall = found[own, RIGHT] - found[own, LEFT], found[own, BOTTOM] - found[own, TOP]
            places[own], place = -1, kept
            if 2 * wide <= width and 2 * tall <= height:
                while place and found[largest[place - 1], AREA] < found[own, AREA]:
                    largest[place], place = largest[place - 1], place - 1
                largest[place], kept = own, min(kept + 1, table.shape[1])
        for place in range(kept):
            places[largest[place]] = place
            for column in range(COLUMNS):
                table[number, place, column] = found[largest[place], column]
        for y in range(height if len(labels) else 0):
            for run in range(firsts[y], firsts[y + 1]):
                for x in range(runs[run, 0], runs[run, 1]):
                    labels[number, y, x] = places[owners[run]]


def find_regions(frames: Bytes, rules: Rules, most: int) -> Table:
    """``[N, most, COLUMNS]`` for ``[N, H, W]`` numbers of colours: the largest regions first, and then zeros.

    One that spans over half of the frame either way is no object, and is left out.
    """
    table = np.zeros((len(frames), most, COLUMNS), np.int64)
    _find(np.ascontiguousarray(frames), rules, int(rules.reaches.max()), table, np.empty((0, 0, 0), np.int16))
    return table


def label_regions(frames: Bytes, rules: Rules, most: int) -> tuple[Table, NDArray[np.int16]]:
    """Also each pixel's row in that table, or -1."""
    table, labels = np.zeros((len(frames), most, COLUMNS), np.int64), np.full(frames.shape, -1, np.int16)
    _find(np.ascontiguousarray(frames), rules, int(rules.reaches.max()), table, labels)
    return table, labels
