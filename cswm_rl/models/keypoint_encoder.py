"""Slots as keypoints: each attends to a place in the image, and reports where that is and what is there."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl import ranks
from cswm_rl.models.encoder import SlotEncoder
from cswm_rl.models.layers import SlotNorm
from cswm_rl.models.spec import ModelSpec
from cswm_rl.patches import Observations, PatchGrid, SharedPatches, share_background
from cswm_rl.precision import product_dtype

LEAST_STRIDE, MOST_CELLS = 5, 13
PIXEL_SCALE = 32
SHARPNESS = 4
LOGIT_BOUND = 20
VALUE_SCALE = 0.3
MOST_OFFSET = 0.15  # From a patch's centre, where the image spans -1 to 1.
PLACE_FREQUENCIES = 4
PLACE_WEIGHT = 1.0
LEAST_MOTION = 16  # Levels, summed over a patch.
COVERAGE_WEIGHT, COVERAGE_FLOOR = 2.0, 1e-3


class _Attention(NamedTuple):
    weights: Tensor
    """Each patch's unnormalised weight for each slot."""
    sums: Tensor
    """[N, K, 1 + D]: the weights' total, and then the weighted total of the values."""


class KeypointEncoder(SlotEncoder):
    """An MLP gives each patch a logit and a value for each slot, and a slot is the softmax-weighted mean of its
    values. The first two numbers of a value are the patch's (y, x) plus a small offset.
    """

    patch_grid: PatchGrid
    background: Tensor
    places: Tensor
    waves: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        channels, height, width = spec.observation_shape
        count, size, hidden = spec.num_objects, spec.embedding_dim, max(1, spec.hidden_dim // 4)
        stride = min(max(LEAST_STRIDE, round((height * width) ** 0.5 / MOST_CELLS)), height, width)
        self.patch_grid, self._stack = PatchGrid(stride + 2, stride, padding=1, by_cell=True), spec.stack
        places = torch.cartesian_prod(*(torch.linspace(-1, 1, self.patch_grid.cells(side)) for side in (height, width)))
        angles = ((places[..., None] + 1) * torch.arange(1, PLACE_FREQUENCIES + 1) * torch.pi / 2).flatten(1)
        self.register_buffer("background", torch.zeros(channels, height, width, dtype=torch.uint8))
        self.register_buffer("places", places, persistent=False)
        self.register_buffer("waves", torch.cat([angles.cos(), angles.sin()], dim=1), persistent=False)
        self.first = nn.Linear(channels * self.patch_grid.size**2, hidden)
        self.second = nn.Linear(hidden, hidden)
        self.place_gate = nn.Linear(self.waves.shape[1], hidden, bias=False)
        self.head = nn.Linear(hidden, count * (1 + size))
        self.cell_bias = nn.Parameter(torch.zeros(len(places), count))
        self.norm = SlotNorm(count, size)

    def adapt(self, frames: Tensor) -> None:
        self.background.copy_(frames.median(dim=0).values.repeat(self._stack, 1, 1))

    def forward(self, observations: Observations) -> Tensor:
        if isinstance(observations, Tensor) and not self.training:
            observations = share_background(observations, self.background, self.patch_grid)
        return self._slots(self._attend(observations).sums)

    def attention(self, pixels: Tensor) -> Tensor:
        return torch.unflatten(self._attend(pixels).weights.mT, 2, (self.patch_grid.cells(pixels.shape[2]), -1))

    def with_terms(self, observations: Observations) -> tuple[Tensor, dict[str, Tensor]]:
        """``coverage`` is low if every patch that changes within a stack has the attention of some slot."""
        weights, sums = self._attend(observations)
        if isinstance(observations, SharedPatches):
            layout = observations.layout[observations.order]
            weights = weights.contiguous().index_select(0, layout.flatten()).unflatten(0, layout.shape)
            change = self._change(observations.pixels, lambda: self._background_patches()[observations.cell])
            motion = change.sum(dim=(1, 2))[layout]
        else:
            change = self._change(observations, lambda: self.background)[:, None].float()
            motion = F.avg_pool2d(change, *self.patch_grid[:3], divisor_override=1).flatten(1)
        attention, moving = (weights * sums[:, None, :, 0].reciprocal()).sum(dim=2), motion > LEAST_MOTION
        coverage = -ranks.total(((attention + COVERAGE_FLOOR).log() * moving).sum()) / ranks.total(moving.sum()).clamp(
            min=1
        )
        return self._slots(sums), {"coverage": COVERAGE_WEIGHT * coverage}

    def _change(self, stacks: Tensor, background: Callable[[], Tensor]) -> Tensor:
        """At each pixel, between the ends of a stack. A single frame is compared with the background."""
        frames = stacks.chunk(self._stack, dim=1)
        first, last = frames[0], frames[-1] if self._stack > 1 else background()
        return (torch.maximum(first, last) - torch.minimum(first, last)).sum(dim=1, dtype=torch.int16)

    def _background_patches(self) -> Tensor:
        return self.patch_grid.cut(self.background[None]).flatten(0, 2)

    def _attend(self, observations: Observations) -> _Attention:
        weight, bias, (size, stride, padding, _) = self.first.weight / PIXEL_SCALE, self.first.bias, self.patch_grid
        by_cell = (1 + PLACE_WEIGHT * self.place_gate(self.waves), self.cell_bias, self.places)
        if not isinstance(observations, SharedPatches):
            pixels = observations.contiguous(memory_format=torch.channels_last)
            kernel = weight.unflatten(1, (-1, size, size))
            hidden = F.conv2d(pixels - self.background.to(weight), kernel, bias, stride, padding)
            terms = self._terms(hidden.flatten(2).transpose(1, 2), *by_cell)
            return _Attention(terms[..., 0], terms.sum(dim=1))
        cell, dtype = observations.cell, product_dtype(weight.device, weight.dtype)
        background = self._background_patches().flatten(1).to(dtype).index_select(0, cell)
        foreground = observations.pixels.flatten(1).to(dtype).sub_(background)
        terms = self._terms(F.linear(foreground, weight, bias), *(part.index_select(0, cell) for part in by_cell))
        sums = F.embedding_bag(observations.layout, terms.flatten(1), mode="sum")
        return _Attention(terms[..., 0], sums.index_select(0, observations.order).unflatten(1, terms.shape[1:]))

    def _terms(self, hidden: Tensor, gate: Tensor, cell_bias: Tensor, places: Tensor) -> Tensor:
        """Each patch's ``[K, 1 + D]`` terms in the softmax's denominator and numerator."""
        count = cell_bias.shape[-1]
        outputs = self.head(F.silu(self.second(F.silu(hidden)) * gate)).to(cell_bias.dtype)
        logits, offsets, contents = outputs.split([count, 2 * count, outputs.shape[-1] - 3 * count], dim=-1)
        # Bounded logits need no maximum subtracted, so a patch's terms are the same in every image.
        weights = (LOGIT_BOUND * torch.tanh((SHARPNESS * logits + cell_bias) / LOGIT_BOUND)).exp()[..., None, :]
        where = places[..., None] + MOST_OFFSET * offsets.tanh().unflatten(-1, (2, count))
        what = contents.unflatten(-1, (contents.shape[-1] // count, count))
        return torch.cat([weights, weights * where, VALUE_SCALE * weights * what], dim=-2).transpose(-1, -2)

    def _slots(self, sums: Tensor) -> Tensor:
        return torch.as_tensor(self.norm(sums[..., 1:] / sums[..., :1]))
