"""Learning from frames what is scenery, and which colours make up one object."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter
from scipy.spatial import KDTree

from cswm_rl.models.objects.regions import (
    AREA,
    BOTTOM,
    COLOURS,
    LEFT,
    RED,
    RIGHT,
    SUM_X,
    SUM_XY,
    SUM_Y,
    TOP,
    Bytes,
    Rules,
    Table,
    label_regions,
)

MOST_PARTS, BLOCK_FRAMES = 512, 64
FEWEST_PLACES, PLACES_A_COPY, MOST_STANDING = 6, 4, 3
POSE_CHANGE, LEAST_POSED = 0.5, 16  # In the logarithm of a size, and in pixels.
LASTING, OFTEN, USUALLY = 0.02, 0.15, 0.5
"""Shares of the frames."""
STRAY_SPRITES = 10
"""Scenery outnumbers the sprites of its colour that pass over it by this much."""
NEARBY, FAR_WEIGHT, GROUND_SHARE = 0.1, 0.1, 0.25
THIN, LEAST_REACH, REACH = 2, 2, 4  # Pixels.
RIGID, LINKED, FEWEST_SIGHTINGS, FEWEST_VOTES = 0.3, 0.3, 3, 5

Flags = NDArray[np.bool_]


def _numbered(*columns: NDArray[Any]) -> Table:
    """Equal rows get equal numbers, from 0 up."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        keys = (keys ^ keys >> 29) * 0x2545F4914F6CDD1D + column
    return np.unique(keys, return_inverse=True)[1]


def _distinct(groups: Table, places: Table) -> Table:
    """For each row, the number of places at which its group occurs."""
    return np.bincount(groups[np.unique(_numbered(groups, places), return_index=True)[1]])[groups]


class Parts:
    """The regions of one colour in some frames. Those of a *shape* are copies of each other."""

    def __init__(self, frames: Bytes, rules: Rules) -> None:
        numbers = np.arange(COLOURS, dtype=np.uint8)[:, None].repeat(3, axis=1)
        alone = rules._replace(colours=numbers, reaches=np.eye(COLOURS, dtype=np.uint8))
        rows, counts, self.labels = [], [], np.empty(frames.shape, np.int16)
        for start in range(0, len(frames), BLOCK_FRAMES):
            block = np.s_[start : start + BLOCK_FRAMES]
            table, self.labels[block] = label_regions(frames[block], alone, MOST_PARTS)
            rows.append(table[table[..., AREA] > 0])
            counts.append(np.count_nonzero(table[..., AREA], axis=1))
        self.rows, self.firsts = np.concatenate(rows), np.concatenate([[0], *counts]).cumsum()
        self.frames = np.repeat(np.arange(len(frames)), np.diff(self.firsts))
        left, top, right, bottom, area, x, y, xy = self.rows.T[[LEFT, TOP, RIGHT, BOTTOM, AREA, SUM_X, SUM_Y, SUM_XY]]
        self.colours, self.places = self.rows[:, RED] // area, top * frames.shape[2] + left
        moments = (x - left * area, y - top * area, xy - left * y - top * x + left * top * area)
        self.shapes = _numbered(self.colours, right - left, bottom - top, area, *moments)

    def are_sprites(self) -> Flags:
        """A sprite turns up at many more places than it has copies. Dots in a maze are everywhere at once."""
        shapes, spots = self.shapes, _numbered(self.shapes, self.places)
        copies = np.bincount(shapes)[shapes] / _distinct(shapes, self.frames)
        standing = np.bincount(shapes, np.bincount(spots)[spots] > len(self.labels) / 4)[shapes] / len(self.labels)
        places = _distinct(shapes, self.places)
        sprites = (places >= np.maximum(FEWEST_PLACES, PLACES_A_COPY * copies)) & (standing <= MOST_STANDING)
        # One may rest in a pose that it takes nowhere else, and still has its colour and about its size.
        firsts = np.unique(shapes, return_index=True)[1]
        rows = self.rows[firsts]
        sizes = np.log([rows[:, RIGHT] - rows[:, LEFT], rows[:, BOTTOM] - rows[:, TOP], rows[:, AREA]]).T
        traits, known = np.column_stack([sizes, self.colours[firsts]]), sprites[firsts]
        alike = KDTree(traits[known]).query(traits, p=np.inf)[0] < POSE_CHANGE
        resting = alike & (rows[:, AREA] >= LEAST_POSED) & (standing[firsts] <= MOST_STANDING)
        return np.asarray((known | resting)[shapes])

    def contacts(self) -> tuple[Table, Table, Table]:
        """Pairs whose boxes are within reach, in both orders, and how far apart they are."""
        found = [np.zeros((3, 0), np.int64)]
        for first, stop in zip(self.firsts, self.firsts[1:], strict=False):
            rows = self.rows[first:stop]
            ahead = np.maximum(rows[:, None, LEFT] - rows[:, RIGHT], rows[:, None, TOP] - rows[:, BOTTOM])
            gaps = np.maximum(ahead, ahead.T).clip(min=0) + 1
            near = np.nonzero((gaps <= REACH) & ~np.eye(len(rows), dtype=bool))
            found.append(np.stack([first + near[0], first + near[1], gaps[near]]))
        ours, theirs, gaps = np.concatenate(found, axis=1)
        return ours, theirs, gaps


def _where_scenery(shares: NDArray[np.float32], span: int) -> Flags:
    """From the shares of frames in which a colour fills each pixel with a large or small region, or a sprite."""
    large, small, sprite = shares
    still = large + small
    # A sprite may rest in a pose that it has nowhere else, but then it is also seen on its way there.
    apart = (still > USUALLY) | (uniform_filter(still - STRAY_SPRITES * sprite, span) > 0)
    lasting = (still >= LASTING) & (still > STRAY_SPRITES * sprite) & apart
    lasting |= (large >= LASTING) & (large > np.minimum(sprite / 2, OFTEN))
    # A colour that comes and goes as part of large regions is a hole that something left, or ground that scrolls.
    surplus = (large - small - sprite) * ~lasting
    ground = uniform_filter(surplus, span) + FAR_WEIGHT * surplus.mean() > 1e-9
    return np.asarray(lasting | ground | (uniform_filter(large, 2 * span) > GROUND_SHARE))


def _scenery(frames: Bytes, parts: Parts) -> tuple[Flags, Bytes]:
    """Where each colour is scenery, and the background."""
    pixels, sprites = np.arange(frames[0].size), parts.are_sprites()
    # At each pixel, how often each colour belongs to a large region, to a small one, and to a sprite.
    counts = np.zeros((3, COLOURS, len(pixels)), np.int16)
    for frame, labels, first, stop in zip(frames, parts.labels, parts.firsts, parts.firsts[1:], strict=False):
        sorts = np.append(1 + sprites[first:stop], 0)[labels.ravel()]
        counts.reshape(-1)[(sorts * COLOURS + frame.ravel()) * len(pixels) + pixels] += 1
    counts = counts.reshape(3, COLOURS, *frames.shape[1:])
    scenery, span = np.zeros(counts.shape[1:], bool), max(1, round(NEARBY * max(frames.shape[1:])))
    for colour in np.flatnonzero(counts.any(axis=(0, 2, 3))):
        scenery[colour] = _where_scenery(np.divide(counts[:, colour], len(frames), dtype=np.float32), span)
    still = (counts[0] + counts[1]) * scenery
    still[still.sum(axis=(1, 2)).argmax()] += 1  # The commonest colour stands in where no scenery was seen.
    np.put_along_axis(scenery, (usual := still.argmax(axis=0))[None], True, axis=0)
    return scenery, usual.astype(np.uint8)


def _seams(frames: Bytes, parts: Parts) -> Flags:
    """The colours that mostly form thin lines between two of the scenery's, as blending two frames leaves them."""
    left, top, right, bottom = parts.rows.T[[LEFT, TOP, RIGHT, BOTTOM]]
    shown, (height, width) = parts.frames, frames.shape[1:]
    x, y, between = (left + right) // 2, (top + bottom) // 2, np.zeros(len(left), bool)
    for thickness, before, after in (
        (bottom - top, (shown, np.maximum(top - 1, 0), x), (shown, np.minimum(bottom, height - 1), x)),
        (right - left, (shown, y, np.maximum(left - 1, 0)), (shown, y, np.minimum(right, width - 1))),
    ):
        bare = (parts.labels[before] < 0) & (parts.labels[after] < 0)
        between |= (thickness <= THIN) & bare & (frames[before] != frames[after])
    return np.bincount(parts.colours, between - 0.5, COLOURS) > 0


def _reaches(parts: Parts) -> Bytes:
    """Two colours are joined if their parts move as one: they keep their offset wherever they are seen."""
    ours, theirs, gaps = parts.contacts()
    shapes, places, colours = parts.shapes, parts.places, parts.colours
    seen = np.minimum(*(_distinct(shapes, places)[each] for each in (ours, theirs)))
    layouts = _numbered(shapes[ours], shapes[theirs], places[ours] - places[theirs])
    rigid = _distinct(layouts, places[ours]) >= np.maximum(RIGID * seen, FEWEST_SIGHTINGS)
    # On a small board, any two things are at some time side by side at every place.
    rigid &= np.bincount(layouts)[layouts] >= RIGID / 2 * np.minimum(*np.bincount(shapes)[shapes[[ours, theirs]]])
    pairs = colours[ours] * COLOURS + colours[theirs]

    def parts_with(contacts: Flags) -> Table:
        """For each two colours, the parts of the first that have such a contact with the second."""
        once = np.unique(ours[contacts] * COLOURS**2 + pairs[contacts]) % COLOURS**2
        return np.bincount(once, minlength=COLOURS**2).reshape(COLOURS, COLOURS)

    voting, totals = seen >= FEWEST_SIGHTINGS, np.bincount(colours, minlength=COLOURS)
    votes, ayes = parts_with(voting), parts_with(voting & rigid)
    mostly_together = 2 * parts_with(seen > 0) > totals[:, None]
    linked = np.where(votes >= FEWEST_VOTES, ayes >= LINKED * votes, mostly_together | np.eye(COLOURS, dtype=bool))
    linked |= linked.T | np.outer(totals == 0, totals == 0)
    reaches = np.where(np.maximum(votes, votes.T) >= FEWEST_VOTES, LEAST_REACH, REACH)
    for gap in range(LEAST_REACH + 1, REACH + 1):
        ayes = parts_with(voting & rigid & (gaps == gap))
        needed = ayes >= np.maximum(FEWEST_VOTES, LINKED * parts_with(voting & (gaps == gap)))
        reaches[needed | needed.T] = gap
    return np.asarray(np.maximum(reaches * linked, np.eye(COLOURS)), np.uint8)


def learn_rules(frames: Bytes, colours: Bytes) -> Rules:
    """From ``[N, H, W]`` numbers of colours."""
    nowhere = np.zeros((COLOURS, frames.shape[1], -(-frames.shape[2] // 8)), np.uint8)
    unused = np.full(
        frames.shape[1:], np.bincount(frames[::BLOCK_FRAMES].ravel(), minlength=COLOURS).argmin(), np.uint8
    )
    rules = Rules(colours, unused, nowhere, np.eye(COLOURS, dtype=np.uint8))
    scenery, background = _scenery(frames, Parts(frames, rules))
    rules = rules._replace(background=background, scenery=np.packbits(scenery, axis=2, bitorder="little"))
    parts = Parts(frames, rules)
    rules.scenery[_seams(frames, parts)] = 255
    return rules._replace(reaches=_reaches(parts))
