"""Moving MNIST: digits that drift across a black canvas and bounce off its edges."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from cswm_envs.mnist import Split, load_digits

CANVAS = 64
SPEED = 0.1  # The share of its free range that a digit covers in a frame.


class MovingMNIST(gym.Env[NDArray[np.uint8], int]):
    """One video an episode, as ``[1, 64, 64]`` frames. The only action does nothing, and rewards are zero.

    ``info["positions"]`` is the (x, y) centre of each digit's box in pixels, and ``info["labels"]`` its class.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        digits: str | None = None,
        split: Split = "train",
        num_digits: int = 2,
        num_frames: int = 20,
        render_mode: str | None = None,
    ) -> None:
        self._images, self._labels = load_digits(digits, split)
        self._box = np.array(self._images.shape[:0:-1])
        self.num_digits, self.num_frames, self.render_mode = num_digits, num_frames, render_mode
        self.action_space = gym.spaces.Discrete(1)  # type: ignore[assignment]
        self.observation_space = gym.spaces.Box(0, 255, (1, CANVAS, CANVAS), np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.uint8], dict[str, Any]]:
        super().reset(seed=seed)
        self._chosen = self.np_random.integers(len(self._images), size=self.num_digits)
        self._start = self.np_random.random((self.num_digits, 2))
        heading = self.np_random.uniform(0, 2 * np.pi, self.num_digits)
        self._velocity = SPEED * np.stack([np.cos(heading), np.sin(heading)], axis=1)
        self._time = 0
        return self._observe()

    def step(self, action: int) -> tuple[NDArray[np.uint8], float, bool, bool, dict[str, Any]]:
        self._time += 1
        frame, info = self._observe()
        return frame, 0.0, False, self._time >= self.num_frames - 1, info

    def render(self) -> Any:
        return self._observe()[0].transpose(1, 2, 0).repeat(3, axis=2)

    def _observe(self) -> tuple[NDArray[np.uint8], dict[str, Any]]:
        # Folding a straight line into [0, 1] is the same as bouncing at both ends.
        place = 1 - np.abs((self._start + self._time * self._velocity) % 2 - 1)
        corners = np.rint(place * (CANVAS - self._box)).astype(int)
        frame = np.zeros((1, CANVAS, CANVAS), np.uint8)
        for (x, y), digit in zip(corners, self._images[self._chosen], strict=True):
            region = frame[0, y : y + digit.shape[0], x : x + digit.shape[1]]
            np.maximum(region, digit, out=region)
        positions = (corners + self._box / 2).astype(np.float32)
        return frame, {"positions": positions, "labels": self._labels[self._chosen]}
