"""The options of encoders that release 0.1.0 stored, in runs and agents that do not record any. They never change."""

from typing import Any

from cswm_rl.parts.tables import WITH_LOOKS, WITH_SLOT_ATTENTION

_KEYPOINT = {
    "least_stride": 5,
    "most_cells": 13,
    "pixel_scale": 32,
    "sharpness": 4,
    "logit_bound": 20,
    "value_scale": 0.3,
    "most_offset": 0.15,
    "place_frequencies": 4,
    "place_weight": 1,
}
_LOOKS = {"look_layers": [[5, 2, 8], [3, 2, 4], [3, 1, 4], [3, 2, 2]], "look_pixel_scale": 128}
UNRECORDED_OPTIONS: dict[str, dict[str, Any]] = {
    "keypoint": _KEYPOINT,
    "looks": _LOOKS,
    WITH_LOOKS: _KEYPOINT | _LOOKS | {"look_scale": 0.1},
    WITH_SLOT_ATTENTION: {"iterations": 3, "width": 64},
}
