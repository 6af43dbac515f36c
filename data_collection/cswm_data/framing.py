"""Frames from images that come from outside: imports and users' own rollouts."""

from dataclasses import dataclass

from cswm_data.limits import MOST_SOURCE_SIDE, require_at_most
from cswm_data.schema import checked
from cswm_envs.errors import InputError
from cswm_envs.planes import chosen_planes
from cswm_envs.resize import FrameMaker, Pixels
from cswm_envs.spec import LARGEST_KEPT_SIDE, ObservationSpec, Planes

FITTED_SIDE = 128


@dataclass(frozen=True)
class Wanted:
    """What the user asked for. None keeps what the images have."""

    size: tuple[int, int] | None
    crop: tuple[int, int, int, int] | None
    grey: bool | None
    planes: Planes | None = None


class Framer:
    """Fixes a spec from the first ``[H, W, C]`` image, and turns every image into a frame of it.

    If all planes are kept, each is a layer, unless ``layers`` says that they form fewer.
    """

    def __init__(self, first: Pixels, wanted: Wanted, source: object, layers: int | None = None) -> None:
        height, width, channels = self._first_shape = (first := chosen_planes(first, wanted.planes, source)).shape
        require_at_most(max(height, width), MOST_SOURCE_SIDE, "pixels a side", source)
        top, bottom, left, right = wanted.crop or (0, height, 0, width)
        sides = (max(1, bottom - top), max(1, right - left))
        shrink = FITTED_SIDE / max(sides) if max(sides) > LARGEST_KEPT_SIDE else 1
        size = wanted.size or (max(1, round(sides[0] * shrink)), max(1, round(sides[1] * shrink)))
        layers = layers or (channels if wanted.planes == "all" else 1)
        grey = channels == layers if wanted.grey is None else wanted.grey
        self.spec = checked(ObservationSpec(size, wanted.crop, grey, layers=layers))
        self._wanted, self._maker = wanted, FrameMaker(first.shape, self.spec)

    def __call__(self, image: Pixels, name: object) -> Pixels:
        image = chosen_planes(image, self._wanted.planes, name)
        if image.shape != self._maker.screen_shape:
            self._require_alike(image.shape, name)
            self._maker = FrameMaker(image.shape, self.spec)
        return self._maker(image)

    def _require_alike(self, shape: tuple[int, ...], name: object) -> None:
        first = self._first_shape
        if shape[:2] != first[:2] and not self._wanted.size:
            raise InputError(
                f"{name} has an image of {shape[0]}x{shape[1]}, and the first was {first[0]}x{first[1]}. "
                "Give --size to store all at one size."
            )
        if self._wanted.planes == "all" and shape[2] != first[2]:
            raise InputError(f"{name} has an image of {shape[2]} planes, and the first had {first[2]}.")
        if self.spec.grey and self._wanted.grey is None and shape[2] > first[2]:
            raise InputError(f"{name} is in colour, and the first image was grey. Choose --grey or --no-grey.")
