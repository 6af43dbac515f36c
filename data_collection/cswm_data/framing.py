"""Frames from images that come from outside: imports and users' own rollouts."""

from dataclasses import dataclass, replace

import numpy as np

from cswm_data.limits import MOST_SOURCE_SIDE, require_at_most
from cswm_data.schema import checked
from cswm_envs.errors import InputError
from cswm_envs.resize import FrameMaker, Pixels
from cswm_envs.spec import ObservationSpec

LARGEST_KEPT_SIDE, FITTED_SIDE = 256, 128


@dataclass(frozen=True)
class Wanted:
    """What the user asked for. None keeps what the images have."""

    size: tuple[int, int] | None
    crop: tuple[int, int, int, int] | None
    grey: bool | None


class Framer:
    """Fixes a spec from the first ``[H, W, C]`` image, and turns every image into a frame of it."""

    def __init__(self, first: Pixels, wanted: Wanted, source: object, layers: int = 1) -> None:
        height, width, channels = self._first_shape = first.shape
        require_at_most(max(height, width), MOST_SOURCE_SIDE, "pixels a side", source)
        top, bottom, left, right = wanted.crop or (0, height, 0, width)
        sides = (max(1, bottom - top), max(1, right - left))
        shrink = FITTED_SIDE / max(sides) if max(sides) > LARGEST_KEPT_SIDE else 1
        size = wanted.size or (max(1, round(sides[0] * shrink)), max(1, round(sides[1] * shrink)))
        grey = channels == layers if wanted.grey is None else wanted.grey
        self.spec = checked(ObservationSpec(size, wanted.crop, grey, layers=layers))
        self._wanted, self._makers = wanted, dict[tuple[int, ...], FrameMaker]()

    def __call__(self, image: Pixels, name: object) -> Pixels:
        if image.shape[:2] != self._first_shape[:2] and not self._wanted.size:
            raise InputError(
                f"{name} has an image of {image.shape[0]}x{image.shape[1]}, and the first was "
                f"{self._first_shape[0]}x{self._first_shape[1]}. Give --size to store all at one size."
            )
        if self.spec.layers == 1:
            return self._frame(image[..., :3], name)
        return np.concatenate([self._frame(layer, name) for layer in np.split(image, self.spec.layers, axis=2)])

    def _frame(self, image: Pixels, name: object) -> Pixels:
        if self.spec.grey and self._wanted.grey is None and image.shape[2] > 1:
            raise InputError(f"{name} is in colour, and the first image was grey. Choose --grey True or --grey False.")
        if image.shape not in self._makers:
            self._makers = {image.shape: FrameMaker(image.shape, replace(self.spec, layers=1))}
        return self._makers[image.shape](image)
