"""What every importer hands over."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from cswm_data.episode import BufferInfo
from cswm_envs.resize import Pixels
from cswm_envs.spec import ActionSpec, StackSpec

NO_ACTIONS = ActionSpec("none")


@dataclass(frozen=True)
class Clip:
    """One episode or video. Columns that the source lacks are left out."""

    name: str
    images: Iterable[Pixels]
    """uint8 ``[H, W, C]``, at the source's own size."""
    columns: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Under a buffer's names."""


@dataclass(frozen=True)
class Source:
    description: str
    clips: Iterable[Clip]
    actions: ActionSpec = NO_ACTIONS
    grey: bool | None = None
    """None leaves it to the first image."""
    stack: StackSpec | None = None
    """How the source stacked the images. Each clip then begins with the first stack's older frames."""
    layers: int = 1
    """Pictures in each image, joined along the channels, if a stack could not be undone."""
    info: BufferInfo | None = None
    """The attributes of the buffer that the source was exported from."""
