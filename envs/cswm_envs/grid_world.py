"""The world of the paper's 2D shapes and 3D blocks: objects on a grid that are pushed one cell at a time."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from cswm_envs.errors import InputError

SIDE, CELL = 5, 10
MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))  # Up, right, down and left, as (x, y).
COLOURS = np.array(
    [
        (230, 40, 40),
        (50, 120, 230),
        (60, 190, 70),
        (170, 70, 200),
        (255, 150, 20),
        (250, 250, 70),
        (70, 220, 220),
        (250, 140, 200),
    ],
    np.uint8,
)

Cell = tuple[int, int]


class GridWorld(gym.Env[NDArray[np.uint8], int]):
    """Action ``4 * i + d`` moves object i up, right, down or left, unless an edge or another object blocks it.

    With ``looks`` below ``num_objects``, objects i and i + looks are identical. Copies are renumbered in reading
    order after every move, so that the image alone tells which one an action means. Each episode shows a random
    choice of ``fewest_objects`` to ``most_objects``, and the actions of the others do nothing.
    ``info["positions"]`` is each object's (x, y) cell, or NaN if it is absent. Rewards are zero.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        num_objects: int = 5,
        looks: int | None = None,
        fewest_objects: int | None = None,
        num_steps: int = 100,
        render_mode: str | None = None,
        most_objects: int | None = None,
    ) -> None:
        self._looks = num_objects if looks is None else looks
        self._most = num_objects if most_objects is None else most_objects
        self._fewest = self._most if fewest_objects is None else fewest_objects
        if not (
            1 <= self._looks <= min(num_objects, len(COLOURS))
            and 1 <= self._fewest <= self._most <= num_objects < SIDE**2
        ):
            raise InputError(
                f"The grid takes 1 to {SIDE**2 - 1} objects with 1 to {len(COLOURS)} looks, and fewest_objects, "
                f"most_objects and looks may not exceed num_objects. Got num_objects={num_objects}, "
                f"looks={self._looks}, fewest_objects={self._fewest} and most_objects={self._most}."
            )
        self.num_objects, self.num_steps, self.render_mode = num_objects, num_steps, render_mode
        self.action_space = gym.spaces.Discrete(len(MOVES) * num_objects)  # type: ignore[assignment]
        self.observation_space = gym.spaces.Box(0, 255, (SIDE * CELL, SIDE * CELL, 3), np.uint8)

    def draw(self, objects: list[tuple[Cell, int]]) -> NDArray[np.uint8]:
        """The image of objects, each given as its cell and its look."""
        raise NotImplementedError

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.uint8], dict[str, Any]]:
        super().reset(seed=seed)
        count = self.np_random.integers(self._fewest, self._most + 1)
        self._cells: list[Cell | None] = [None] * self.num_objects
        for number, place in zip(
            self.np_random.permutation(self.num_objects)[:count], self.np_random.permutation(SIDE**2), strict=False
        ):
            self._cells[number] = (int(place) % SIDE, int(place) // SIDE)
        self._time = 0
        return self._observe()

    def step(self, action: int) -> tuple[NDArray[np.uint8], float, bool, bool, dict[str, Any]]:
        number, direction = divmod(int(action), len(MOVES))
        if cell := self._cells[number]:
            x, y = cell[0] + MOVES[direction][0], cell[1] + MOVES[direction][1]
            if 0 <= x < SIDE and 0 <= y < SIDE and (x, y) not in self._cells:
                self._cells[number] = (x, y)
        self._time += 1
        image, info = self._observe()
        return image, 0.0, False, self._time >= self.num_steps, info

    def render(self) -> Any:
        return self.draw([(cell, number % self._looks) for number, cell in enumerate(self._cells) if cell])

    def _observe(self) -> tuple[NDArray[np.uint8], dict[str, Any]]:
        for look in range(min(self._looks, self.num_objects - self._looks)):
            copies = self._cells[look :: self._looks]
            self._cells[look :: self._looks] = sorted(copies, key=lambda cell: cell[::-1] if cell else (SIDE, SIDE))
        positions = np.array([cell or (np.nan, np.nan) for cell in self._cells], np.float32)
        return self.render(), {"positions": positions}
