import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import connected_components

from cswm_rl.exchange.traceable_regions import dense_regions
from cswm_rl.metrics.detection import detection_scores, match
from cswm_rl.models.objects.following import futures
from cswm_rl.models.objects.regions import AREA, BOTTOM, LEFT, RIGHT, TOP, Rules, find_regions, label_regions

NONE = [np.nan] * 4


def random_scene(seed):
    rng = np.random.default_rng(seed)
    frame = (rng.integers(1, 4, (22, 19)) * (rng.random((22, 19)) < 0.05)).astype(np.uint8)
    frame = np.maximum(frame, np.roll(frame, 1, axis=0)).repeat(2, axis=1)[:, :37]
    reaches = np.eye(256, dtype=np.uint8)
    reaches[:4, :4] = np.maximum((drawn := np.triu(rng.integers(0, 5, (4, 4)))) + np.triu(drawn, 1).T, np.eye(4))
    scenery = rng.random((256, 22, 37)) < 0.1
    packed = np.packbits(scenery, axis=2, bitorder="little")
    rules = Rules(rng.integers(0, 256, (256, 3), np.uint8), np.zeros_like(frame), packed, reaches)
    return frame, rules, (frame > 0) & ~np.take_along_axis(scenery, frame[None], axis=0)[0]


@pytest.mark.parametrize("seed", range(12))
def test_regions_are_the_connected_parts_of_the_graph_of_pixels(seed):
    frame, rules, shown = random_scene(seed)
    places, colours = np.argwhere(shown), frame[shown]
    joined = np.abs(places[:, None] - places).max(axis=2) <= rules.reaches[colours[:, None], colours]
    count, owners = connected_components(joined)
    groups = [places[owners == owner] for owner in range(count)]
    wanted = {
        (*each.min(0)[::-1], *each.max(0)[::-1] + 1, len(each))
        for each in groups
        if (np.ptp(each, axis=0) < (11, 18)).all()
    }
    (table,), (labels,) = label_regions(frame[None], rules, 64)
    assert wanted and {tuple(row) for row in table[table[:, AREA] > 0][:, [LEFT, TOP, RIGHT, BOTTOM, AREA]]} == wanted
    assert np.bincount(labels[labels >= 0], minlength=64).tolist() == sorted(table[:, AREA], reverse=True)
    for most in (3, 64):
        dense = dense_regions(*map(torch.from_numpy, (frame[None], *rules)), most)
        assert np.array_equal(dense, find_regions(frame[None], rules, most))


def test_detections_hit_one_target_each_and_are_excused_only_on_other_objects():
    true = np.array([[(0, 0, 2, 2), (100, 100, 30, 40), (50, 0, 10, 10), (150, 0, 2, 2), NONE]])
    found = np.array([[(3, 4, 2, 2), (0, 0, 2, 2), (124, 100, 30, 40), (61, 4, 2, 2), (62, 4, 2, 2), NONE]])
    matches = match(found, true, targets := np.array([[True, True, False, True, True]]))
    assert matches.partners.tolist() == [[-1, 0, 1, -1, -1, -1]]
    assert matches.false.tolist() == [[True, False, False, False, True, False]]
    assert matches.missed.tolist() == [[False, False, False, True, False]]
    assert detection_scores(found, true, targets) == pytest.approx(
        {"f": 4 / 7, "overlap": (1 + 1 / 9) / 2, "error": 12}
    )


def test_a_newcomer_takes_the_vacancy_and_one_that_returns_its_own_slot():
    kinds, counts = np.ones((5, 3), np.int16), np.array([1, 2, 1, 2, 2], np.int16)
    kinds[0, 2] = 0
    following = np.array([[1, -1, -1], [0, -1, -1], [1, -1, -1], [0, 1, -1]], np.int16)
    assert futures(kinds, counts, following, 3)[0].tolist() == [[1, 0, -1], [-1, 0, -1], [0, 1, -1]]
