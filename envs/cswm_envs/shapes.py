"""2D shapes: circles, triangles and squares on a grid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cswm_envs.grid_world import CELL, COLOURS, SIDE, Cell, GridWorld


def _sprites() -> list[NDArray[np.uint8]]:
    y, x = np.mgrid[:CELL, :CELL] - (CELL - 1) / 2
    outlines = [np.hypot(x, y) < CELL / 2, 2 * np.abs(x) <= y + (CELL + 1) / 2, np.ones((CELL, CELL), bool)]
    return [outlines[look % len(outlines)][..., None] * colour for look, colour in enumerate(COLOURS)]


SPRITES = _sprites()


class Shapes(GridWorld):
    """``info["boxes"]`` is each object's left, top, width and height in pixels."""

    def _observe(self) -> tuple[NDArray[np.uint8], dict[str, Any]]:
        image, info = super()._observe()
        return image, info | {"boxes": CELL * np.pad(info["positions"], ((0, 0), (0, 2)), constant_values=1)}

    def draw(self, objects: list[tuple[Cell, int]]) -> NDArray[np.uint8]:
        image = np.zeros((SIDE, CELL, SIDE, CELL, 3), np.uint8)
        for (x, y), look in objects:
            image[y, :, x] = SPRITES[look]
        return image.reshape(SIDE * CELL, SIDE * CELL, 3)
