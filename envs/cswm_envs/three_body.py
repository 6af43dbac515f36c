"""Three balls that attract each other."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

SIZE, RADIUS, FRAMES = 50, 3, 12
GRAVITY = 9.8
EULER_STEPS, EULER_TIME = 10, 0.2
CIRCLING_SPEED = MOST_DRIFT = 0.5
ANGLE_JITTER = 0.25
CANDIDATES = 8  # Simulated together, which takes no longer than one.


def _simulate(rng: np.random.Generator) -> NDArray[np.complex128]:
    """The ``[FRAMES, 3]`` paths, as x + iy, of those random starts in which no ball meets a wall or another."""
    angles = rng.uniform(0, 2 * np.pi, (CANDIDATES, 1)) + rng.uniform(-ANGLE_JITTER, ANGLE_JITTER, (CANDIDATES, 3))
    outward = np.exp(1j * (angles + np.arange(3) * 2 * np.pi / 3))
    places = SIZE / 2 * (1 + 1j) + rng.uniform(9, 16, (CANDIDATES, 1)) * outward
    drift = rng.uniform(-MOST_DRIFT, MOST_DRIFT, (CANDIDATES, 2)).view(complex)
    velocities = CIRCLING_SPEED * 1j * rng.choice([-1, 1], (CANDIDATES, 1)) * outward + drift
    following, preceding = np.array([1, 2, 0]), np.array([2, 0, 1])
    history = [places]
    for _ in range((FRAMES - 1) * EULER_STEPS):
        gaps = places.take(following, axis=1) - places
        pulls = gaps * np.abs(gaps) ** -3
        velocities += GRAVITY * EULER_TIME * (pulls - pulls.take(preceding, axis=1))
        places = places + EULER_TIME * velocities
        history.append(places)
    paths = np.stack(history, axis=1)
    in_view = np.abs(paths.view(float) - SIZE / 2).max(axis=(1, 2)) < SIZE / 2 - RADIUS
    apart = np.abs(paths[..., following] - paths).min(axis=(1, 2)) > 2 * RADIUS
    return np.asarray(paths[in_view & apart, ::EULER_STEPS])


class ThreeBody(gym.Env[NDArray[np.uint8], int]):
    """Twelve frames of a red, a green and a blue ball. The only action does nothing, and rewards are zero.

    ``info["positions"]`` is each ball's (x, y) centre in pixels.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 6}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.action_space = gym.spaces.Discrete(1)  # type: ignore[assignment]
        self.observation_space = gym.spaces.Box(0, 255, (SIZE, SIZE, 3), np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.uint8], dict[str, Any]]:
        super().reset(seed=seed)
        while not len(paths := _simulate(self.np_random)):
            pass
        self._path, self._time = np.stack([paths[0].real, paths[0].imag], axis=2).astype(np.float32), 0
        return self.render(), self._info()

    def step(self, action: int) -> tuple[NDArray[np.uint8], float, bool, bool, dict[str, Any]]:
        self._time = min(self._time + 1, FRAMES - 1)
        return self.render(), 0.0, False, self._time == FRAMES - 1, self._info()

    def render(self) -> Any:
        offsets = np.arange(SIZE, dtype=np.float32)[:, None, None] + 0.5 - self._path[self._time]
        distances = np.sqrt(offsets[None, :, :, 0] ** 2 + offsets[:, None, :, 1] ** 2)
        return np.rint(255 * (RADIUS + 0.5 - distances).clip(0, 1)).astype(np.uint8)

    def _info(self) -> dict[str, Any]:
        return {"positions": self._path[self._time].copy()}
