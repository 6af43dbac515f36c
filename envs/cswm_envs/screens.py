"""Finding the pixels of an arbitrary Gymnasium env."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from cswm_envs.errors import InputError
from cswm_envs.spec import EnvSettings

CHANNEL_COUNTS = (1, 3, 4)
SMALLEST_IMAGE = 8  # Smaller arrays are boards or symbolic grids, not pictures.


def _channels_last(image: NDArray[Any]) -> NDArray[Any]:
    if image.ndim == 3 and image.shape[2] not in CHANNEL_COUNTS:
        return image.transpose(1, 2, 0)
    return np.atleast_3d(image)


def is_image(space: gym.Space[Any]) -> bool:
    """Whether a space holds grey, RGB or RGBA pixels, from 0 to 1 or 0 to 255, channels first or last."""
    if not isinstance(space, gym.spaces.Box) or len(space.shape) not in (2, 3):
        return False
    height, width, channels = _channels_last(space.low).shape
    pixel_range = space.dtype == np.uint8 or (space.low.min() == 0 and space.high.max() in (1, 255))
    return channels in CHANNEL_COUNTS and min(height, width) >= SMALLEST_IMAGE and bool(pixel_range)


class Screen(gym.ObservationWrapper[NDArray[np.uint8], Any, Any]):
    """Shows an env's image observation, or what it renders, as uint8 ``[H, W, 1 or 3]``."""

    def __init__(self, env: gym.Env[Any, Any], settings: EnvSettings) -> None:
        super().__init__(env)
        self._settings = settings
        if settings.pixels == "render":
            env.reset(seed=0)  # Only a rendered frame tells its size.
            example, self._white = self._image(None), 255
            if example.ndim not in (2, 3) or example.dtype != np.uint8:
                raise InputError(
                    f"{settings.id} rendered {example.dtype} {example.shape}; rgb_array needs a uint8 image."
                )
        else:
            space: Any = env.observation_space
            example = (space[settings.pixel_key] if settings.pixel_key else space).high
            self._white = 1 if example.max() == 1 else 255
        self.observation_space = gym.spaces.Box(0, 255, _channels_last(example)[..., :3].shape, np.uint8)

    def _image(self, observation: Any) -> NDArray[Any]:
        if self._settings.pixels == "render":
            return np.asarray(self.env.render())
        return np.asarray(observation[self._settings.pixel_key] if self._settings.pixel_key else observation)

    def observation(self, observation: Any) -> NDArray[np.uint8]:
        image = _channels_last(self._image(observation))[..., :3]
        if image.dtype == np.uint8 and self._white == 255:
            return image
        levels = np.rint(image * (255 / self._white))
        if not (levels.min() >= 0 and levels.max() <= 255):
            raise InputError(
                f"{self._settings.id} gave pixels from {image.min()} to {image.max()}, but its observation "
                f"space says 0 to {self._white}. Correct the space."
            )
        return np.asarray(levels, np.uint8)
