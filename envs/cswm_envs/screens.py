"""Finding the pixels of an arbitrary Gymnasium env."""

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from cswm_envs.errors import InputError
from cswm_envs.spec import EnvSettings, PixelSource

CHANNEL_COUNTS = (1, 3, 4)
SMALLEST_IMAGE = 8  # Smaller arrays are boards or symbolic grids, not pictures.


def channels_last(image: NDArray[Any]) -> NDArray[Any]:
    if image.ndim == 3 and image.shape[2] not in CHANNEL_COUNTS:
        return image.transpose(1, 2, 0)
    return np.atleast_3d(image)


def is_image(space: gym.Space[Any]) -> bool:
    """Whether a space holds grey, RGB or RGBA pixels, from 0 to 1 or 0 to 255, channels first or last."""
    if not isinstance(space, gym.spaces.Box) or len(space.shape) not in (2, 3):
        return False
    height, width, channels = channels_last(space.low).shape
    pixel_range = space.dtype == np.uint8 or (space.low.min() == 0 and space.high.max() in (1, 255))
    return channels in CHANNEL_COUNTS and min(height, width) >= SMALLEST_IMAGE and bool(pixel_range)


def image_keys(space: gym.Space[Any]) -> list[str | None]:
    """The keys of a Dict space's images, or ``[None]`` if the space is itself one."""
    parts: dict[Any, gym.Space[Any]] = dict(space.spaces) if isinstance(space, gym.spaces.Dict) else {None: space}
    return [key for key, part in parts.items() if is_image(part)]


def find_pixels(settings: EnvSettings, env: gym.Env[Any, Any], wanted: PixelSource | None) -> EnvSettings:
    keys = image_keys(env.observation_space)
    if wanted != "render" and len(keys) == 1:
        return replace(settings, pixel_key=keys[0])
    if wanted != "render" and keys:
        raise InputError(f"{settings.id} observes several images, {keys}. Wrap it to keep one, or use --pixels render.")
    if wanted != "observation" and "rgb_array" in env.metadata.get("render_modes", ()):
        return replace(settings, pixels="render")
    raise InputError(
        f"{settings.id} gives no pixels{f' by {wanted}' if wanted else ''}: it observes {env.observation_space} and "
        f"renders {env.metadata.get('render_modes') or 'nothing'}. It needs an image, or rgb_array rendering."
    )


class ScreenReader:
    """Gives an env's image observation, or what it renders, as uint8 ``[H, W, 1 or 3]``."""

    def __init__(self, env: gym.Env[Any, Any], settings: EnvSettings) -> None:
        self._env, self._settings = env, settings
        self._white = (
            1 if settings.pixels == "observation" and self._part(env.observation_space).high.max() == 1 else 255
        )

    def shape(self) -> tuple[int, ...]:
        if self._settings.pixels == "observation":
            return channels_last(self._part(self._env.observation_space).high)[..., :3].shape
        return self(self._env.reset(seed=0)[0]).shape  # Only a rendered frame tells its size.

    def __call__(self, observation: Any) -> NDArray[np.uint8]:
        rendered = self._settings.pixels == "render"
        image = np.asarray(self._env.render() if rendered else self._part(observation))
        if rendered and (image.ndim not in (2, 3) or image.dtype != np.uint8):
            raise InputError(
                f"{self._settings.id} rendered {image.dtype} {image.shape}; rgb_array needs a uint8 image."
            )
        image = channels_last(image)[..., :3]
        if image.dtype == np.uint8 and self._white == 255:
            return image
        levels = np.rint(image * (255 / self._white))
        if not (levels.min() >= 0 and levels.max() <= 255):
            raise InputError(
                f"{self._settings.id} gave pixels from {image.min()} to {image.max()}, but its observation "
                f"space says 0 to {self._white}. Correct the space."
            )
        return np.asarray(levels, np.uint8)

    def _part(self, whole: Any) -> Any:
        return whole[self._settings.pixel_key] if self._settings.pixel_key else whole


class Screens(gym.ObservationWrapper[NDArray[np.uint8], Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], settings: EnvSettings) -> None:
        super().__init__(env)
        self._read = ScreenReader(env, settings)
        self.observation_space = gym.spaces.Box(0, 255, self._read.shape(), np.uint8)

    def observation(self, observation: Any) -> NDArray[np.uint8]:
        return self._read(observation)
