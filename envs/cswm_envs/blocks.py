"""3D blocks: the grid's objects as cubes, seen from above one corner, so that near ones partly hide far ones."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from cswm_envs.grid_world import CELL, COLOURS, SIDE, Cell, GridWorld

SIZE = SIDE * CELL
SUPERSAMPLING = 8
ORIGIN = np.array([19.0, 12.0])
AXES = np.array([(6.0, 2.6), (-3.6, 4.4), (0.0, -6.0)])  # Pixels that a cell's x, y and height each cover.
FACES = (  # The three that face the camera, each with its brightness.
    (((0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)), 1.0),
    (((0, 1, 0), (1, 1, 0), (1, 1, 1), (0, 1, 1)), 0.75),
    (((1, 0, 0), (1, 1, 0), (1, 1, 1), (1, 0, 1)), 0.5),
)


@cache
def _cube(cell: Cell, look: int) -> Image.Image:
    image = Image.new("RGBA", (SIZE * SUPERSAMPLING,) * 2)
    for corners, brightness in FACES:
        outline = (ORIGIN + np.add(corners, (*cell, 0)) @ AXES) * SUPERSAMPLING
        ImageDraw.Draw(image).polygon(outline.ravel().tolist(), (*(COLOURS[look] * brightness).astype(int), 255))
    return image.reduce(SUPERSAMPLING)


class Blocks(GridWorld):
    def draw(self, objects: list[tuple[Cell, int]]) -> NDArray[np.uint8]:
        image = Image.new("RGB", (SIZE, SIZE))
        for cell, look in sorted(objects):  # Far cubes first.
            image.paste(cube := _cube(cell, look), mask=cube)
        return np.array(image)
