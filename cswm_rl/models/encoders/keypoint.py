"""Slots as keypoints: each attends to a place in the image, and reports where that is and what is there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_data.ranges import PositiveFloat, PositiveInt, Weight
from cswm_rl.models.encoders.base import SlotEncoder
from cswm_rl.models.layers import SlotNorm
from cswm_rl.models.spec import ModelSpec
from cswm_rl.runtime import ranks
from cswm_rl.runtime.patches import Observations, PatchGrid, SharedPatches, share_background
from cswm_rl.runtime.precision import product_dtype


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

    capturable = True

    @dataclass(frozen=True)
    class Options:
        least_stride: PositiveInt = 5
        most_cells: PositiveInt = 13
        """Along a side. Larger frames get a longer stride."""
        pixel_scale: PositiveFloat = 32.0
        sharpness: float = 4.0
        logit_bound: PositiveFloat = 20.0
        value_scale: float = 0.3
        most_offset: float = 0.15
        """From a patch's centre, where the image spans -1 to 1."""
        place_frequencies: Annotated[int, Meta(ge=1, le=64)] = 4
        place_weight: float = 1.0
        least_motion: float = 16.0
        """Levels, summed over a patch."""
        coverage_weight: Weight = 2.0
        coverage_floor: PositiveFloat = 1e-3

    def __init__(self, spec: ModelSpec, options: Options) -> None:
        super().__init__()
        self._options = options
        channels, height, width = spec.observation_shape
        count, size, hidden = spec.num_objects, spec.embedding_dim, max(1, spec.hidden_dim // 4)
        stride = min(max(options.least_stride, round((height * width) ** 0.5 / options.most_cells)), height, width)
        self.patch_grid, self._stack = PatchGrid(stride + 2, stride, padding=1, by_cell=True), spec.stack
        places = torch.cartesian_prod(*(torch.linspace(-1, 1, self.patch_grid.cells(side)) for side in (height, width)))
        angles = ((places[..., None] + 1) * torch.arange(1, options.place_frequencies + 1) * torch.pi / 2).flatten(1)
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
        (weights, sums), options = self._attend(observations), self._options
        if isinstance(observations, SharedPatches):
            layout = observations.layout[observations.order]
            weights = weights.contiguous().index_select(0, layout.flatten()).unflatten(0, layout.shape)
            change = self._change(observations.pixels, lambda: self._background_patches()[observations.cell])
            motion = change.sum(dim=(1, 2))[layout]
        else:
            change = self._change(observations, lambda: self.background)[:, None].float()
            motion = F.avg_pool2d(change, *self.patch_grid[:3], divisor_override=1).flatten(1)
        attention, moving = (weights * sums[:, None, :, 0].reciprocal()).sum(dim=2), motion > options.least_motion
        coverage = -ranks.total(((attention + options.coverage_floor).log() * moving).sum()) / ranks.total(
            moving.sum()
        ).clamp(min=1)
        return self._slots(sums), {"coverage": options.coverage_weight * coverage}

    def _change(self, stacks: Tensor, background: Callable[[], Tensor]) -> Tensor:
        """At each pixel, between the ends of a stack. A single frame is compared with the background."""
        frames = stacks.chunk(self._stack, dim=1)
        first, last = frames[0], frames[-1] if self._stack > 1 else background()
        return (torch.maximum(first, last) - torch.minimum(first, last)).sum(dim=1, dtype=torch.int16)

    def _background_patches(self) -> Tensor:
        return self.patch_grid.cut(self.background[None]).flatten(0, 2)

    def _attend(self, observations: Observations) -> _Attention:
        options = self._options
        weight, bias, (size, stride, padding, _) = (
            self.first.weight / options.pixel_scale,
            self.first.bias,
            self.patch_grid,
        )
        by_cell = (1 + options.place_weight * self.place_gate(self.waves), self.cell_bias, self.places)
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
        count, options = cell_bias.shape[-1], self._options
        outputs = self.head(F.silu(self.second(F.silu(hidden)) * gate)).to(cell_bias.dtype)
        logits, offsets, contents = outputs.split([count, 2 * count, outputs.shape[-1] - 3 * count], dim=-1)
        # Bounded logits need no maximum subtracted, so a patch's terms are the same in every image.
        weights = (
            options.logit_bound * torch.tanh((options.sharpness * logits + cell_bias) / options.logit_bound)
        ).exp()[..., None, :]
        where = places[..., None] + options.most_offset * offsets.tanh().unflatten(-1, (2, count))
        what = contents.unflatten(-1, (contents.shape[-1] // count, count))
        return torch.cat([weights, weights * where, options.value_scale * weights * what], dim=-2).transpose(-1, -2)

    def _slots(self, sums: Tensor) -> Tensor:
        return torch.as_tensor(self.norm(sums[..., 1:] / sums[..., :1]))
