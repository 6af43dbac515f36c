"""Slots that say what things look like, wherever they are."""

from dataclasses import dataclass
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_data.ranges import PositiveFloat, PositiveInt
from cswm_rl.models.encoders.base import SlotEncoder
from cswm_rl.models.encoders.keypoint import KeypointEncoder
from cswm_rl.models.layers import FullPrecisionLinear, SlotNorm
from cswm_rl.models.spec import ModelSpec
from cswm_rl.runtime.patches import Observations

Layer = tuple[Annotated[int, Meta(ge=1, le=15)], PositiveInt, PositiveInt]


@dataclass(frozen=True)
class LookOptions:
    look_layers: Annotated[tuple[Layer, ...], Meta(min_length=1, max_length=16)] = (
        (5, 2, 8),
        (3, 2, 4),
        (3, 1, 4),
        (3, 2, 2),
    )
    """Kernel size, stride, and what the hidden size is divided by. With these, an output sees 25 pixels."""
    look_pixel_scale: PositiveFloat = 128.0


class LookNetwork(nn.Module):
    """A CNN, the maximum of each feature over the image, and a linear map to slots.

    It has no biases, so empty background gives zeros, and a thing alone gives the same slots in a canvas of any size.
    """

    def __init__(self, channels: int, hidden: int, slots: int, size: int, options: LookOptions) -> None:
        super().__init__()
        layers, self._options = options.look_layers, options
        widths = [channels, *(max(2, hidden // divisor) for *_, divisor in layers)]
        # Kernels are kept as matrices, which is the form that Muon takes.
        self.kernels = nn.ModuleList(
            nn.Linear(widths[index] * side**2, widths[index + 1], bias=False) for index, (side, *_) in enumerate(layers)
        )
        for weight in self.kernels.parameters():
            nn.init.kaiming_normal_(weight)
        self.head, self.norm = FullPrecisionLinear(widths[-1], slots * size, bias=False), SlotNorm(slots, size)

    def forward(self, foreground: Tensor) -> Tensor:
        return torch.as_tensor(self.norm(self.head(self._maps(foreground).amax(dim=(2, 3)))))

    def attention(self, foreground: Tensor) -> Tensor:
        importance = self.head.weight.abs().unflatten(0, self.norm.shape).sum(dim=1)
        return torch.einsum("kc,nchw->nkhw", importance, self._maps(foreground))

    def _maps(self, foreground: Tensor) -> Tensor:
        maps = (foreground / self._options.look_pixel_scale).to(memory_format=torch.channels_last)
        for weight, (side, stride, _) in zip(self.kernels.parameters(), self._options.look_layers, strict=True):
            kernel = weight.unflatten(1, (side, side, -1)).movedim(3, 1)
            maps = F.conv2d(maps, kernel, stride=stride, padding=side // 2).relu_()
        return maps


class LookEncoder(SlotEncoder):
    """The look network alone, on pixels less the data's median colour."""

    colour: Tensor
    capturable = True
    Options = LookOptions

    def __init__(self, spec: ModelSpec, options: LookOptions) -> None:
        super().__init__()
        channels, self._stack = spec.observation_shape[0], spec.stack
        self.register_buffer("colour", torch.zeros(channels, 1, 1))
        self.looks = LookNetwork(channels, spec.hidden_dim, spec.num_objects, spec.embedding_dim, options)

    def adapt(self, frames: Tensor) -> None:
        self.colour[:, 0, 0] = frames.transpose(0, 1).flatten(1).median(dim=1).values.repeat(self._stack)

    def forward(self, observations: Observations) -> Tensor:
        assert isinstance(observations, Tensor)
        return torch.as_tensor(self.looks(observations - self.colour))

    def attention(self, pixels: Tensor) -> Tensor:
        return self.looks.attention(pixels - self.colour)


class KeypointsAndLooks(KeypointEncoder):
    """The keypoints, followed by look slots of the stack's last frame. ``with_terms`` gives the keypoints alone."""

    @dataclass(frozen=True)
    class Options(KeypointEncoder.Options, LookOptions):
        look_scale: float = 0.1
        """Beside keypoints. Looks change when things overlap, and must not drown out where they are."""

    def __init__(self, spec: ModelSpec, options: Options) -> None:
        super().__init__(spec, options)
        self._look_scale = options.look_scale
        self._channels = spec.observation_shape[0] // spec.stack
        self.looks = LookNetwork(self._channels, spec.hidden_dim, spec.looks, spec.embedding_dim, options)

    def forward(self, observations: Observations) -> Tensor:
        assert isinstance(observations, Tensor)
        return torch.cat(
            [super().forward(observations), self._look_scale * self.looks(self._foreground(observations))], dim=1
        )

    def attention(self, pixels: Tensor) -> Tensor:
        keypoints = super().attention(pixels)
        looks = F.interpolate(self.looks.attention(self._foreground(pixels)), keypoints.shape[2:], mode="bilinear")
        return torch.cat([keypoints, looks], dim=1)

    def _foreground(self, pixels: Tensor) -> Tensor:
        return pixels[:, -self._channels :] - self.background[: self._channels].to(self.cell_bias)
