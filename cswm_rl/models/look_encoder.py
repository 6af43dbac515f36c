"""Slots that say what things look like, wherever they are."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.models.encoder import SlotEncoder
from cswm_rl.models.keypoint_encoder import KeypointEncoder
from cswm_rl.models.layers import FullPrecisionLinear, SlotNorm
from cswm_rl.models.spec import ModelSpec
from cswm_rl.patches import Observations

LAYERS = ((5, 2, 8), (3, 2, 4), (3, 1, 4), (3, 2, 2))
"""Kernel size, stride, and what the hidden size is divided by. An output sees 25 pixels."""
PIXEL_SCALE = 128
LOOK_SCALE = 0.1  # Beside keypoints. Looks change when things overlap, and must not drown out where they are.


class LookNetwork(nn.Module):
    """A CNN, the maximum of each feature over the image, and a linear map to slots.

    It has no biases, so empty background gives zeros, and a thing alone gives the same slots in a canvas of any size.
    """

    def __init__(self, channels: int, hidden: int, slots: int, size: int) -> None:
        super().__init__()
        widths = [channels, *(max(2, hidden // divisor) for *_, divisor in LAYERS)]
        # Kernels are kept as matrices, which is the form that Muon takes.
        self.kernels = nn.ModuleList(
            nn.Linear(widths[index] * side**2, widths[index + 1], bias=False) for index, (side, *_) in enumerate(LAYERS)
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
        maps = (foreground / PIXEL_SCALE).to(memory_format=torch.channels_last)
        for weight, (side, stride, _) in zip(self.kernels.parameters(), LAYERS, strict=True):
            kernel = weight.unflatten(1, (side, side, -1)).movedim(3, 1)
            maps = F.conv2d(maps, kernel, stride=stride, padding=side // 2).relu_()
        return maps


class LookEncoder(SlotEncoder):
    """The look network alone, on pixels less the data's median colour."""

    colour: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        channels, self._stack = spec.observation_shape[0], spec.stack
        self.register_buffer("colour", torch.zeros(channels, 1, 1))
        self.looks = LookNetwork(channels, spec.hidden_dim, spec.num_objects, spec.embedding_dim)

    def adapt(self, frames: Tensor) -> None:
        self.colour[:, 0, 0] = frames.transpose(0, 1).flatten(1).median(dim=1).values.repeat(self._stack)

    def forward(self, observations: Observations) -> Tensor:
        assert isinstance(observations, Tensor)
        return torch.as_tensor(self.looks(observations - self.colour))

    def attention(self, pixels: Tensor) -> Tensor:
        return self.looks.attention(pixels - self.colour)


class KeypointsAndLooks(KeypointEncoder):
    """The keypoints, followed by look slots of the stack's last frame. ``with_terms`` gives the keypoints alone."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._channels = spec.observation_shape[0] // spec.stack
        self.looks = LookNetwork(self._channels, spec.hidden_dim, spec.looks, spec.embedding_dim)

    def forward(self, observations: Observations) -> Tensor:
        assert isinstance(observations, Tensor)
        return torch.cat(
            [super().forward(observations), LOOK_SCALE * self.looks(self._foreground(observations))], dim=1
        )

    def attention(self, pixels: Tensor) -> Tensor:
        keypoints = super().attention(pixels)
        looks = F.interpolate(self.looks.attention(self._foreground(pixels)), keypoints.shape[2:], mode="bilinear")
        return torch.cat([keypoints, looks], dim=1)

    def _foreground(self, pixels: Tensor) -> Tensor:
        return pixels[:, -self._channels :] - self.background[: self._channels].to(self.cell_bias)
