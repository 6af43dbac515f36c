"""Slots as keypoints: each attends to a place in the image, and reports where that is and what is there."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.models.encoder import SlotEncoder
from cswm_rl.models.spec import ModelSpec
from cswm_rl.patches import Observations, PatchGrid, SharedPatches

GRID = PatchGrid(size=7, stride=5, padding=1, by_cell=True)
PIXEL_SCALE = 32
SHARPNESS = 4
LOGIT_BOUND = 20
VALUE_SCALE = 0.3


class KeypointEncoder(SlotEncoder):
    """An MLP gives each patch a logit and a value for each slot. A slot is the softmax-weighted mean of its
    values, with the patch's (y, x) added to the first two numbers.
    """

    patch_grid = GRID
    background: Tensor
    coordinates: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        channels, height, width = spec.observation_shape
        count, size, hidden = spec.num_objects, spec.embedding_dim, max(1, spec.hidden_dim // 2)
        places = torch.cartesian_prod(*(torch.linspace(-1, 1, GRID.cells(side)) for side in (height, width)))
        self.register_buffer("background", torch.zeros(channels, height, width, dtype=torch.uint8))
        self.register_buffer("coordinates", F.pad(places, (0, size - 2)), persistent=False)
        self.mlp = nn.Sequential(
            nn.Linear(channels * GRID.size**2, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU()
        )
        self.head = nn.Linear(hidden, count * (1 + size))
        self.cell_bias = nn.Parameter(torch.zeros(len(places), count))
        self.norm = nn.BatchNorm1d(count * size, affine=False)

    def adapt(self, frames: Tensor) -> None:
        median = frames.median(dim=0).values
        self.background.copy_(median.repeat(len(self.background) // len(median), 1, 1))

    def forward(self, observations: Observations) -> Tensor:
        if isinstance(observations, SharedPatches):
            cell = observations.cell
            foreground = observations.pixels.flatten(1) - self._cut(self.background).to(self.cell_bias)[cell]
            terms = self._terms(foreground, self.cell_bias.index_select(0, cell), self.coordinates[cell])
            sums = F.embedding_bag(observations.layout, terms.flatten(1), mode="sum")
            sums = sums.index_select(0, observations.order).unflatten(1, terms.shape[1:])
        else:
            foreground = self._cut(observations - self.background.to(self.cell_bias))
            sums = self._terms(foreground, self.cell_bias, self.coordinates).sum(dim=1)
        slots = sums[..., 1:] / sums[..., :1]
        return torch.as_tensor(self.norm(slots.flatten(1))).view_as(slots)

    @staticmethod
    def _cut(images: Tensor) -> Tensor:
        """``[..., C, H, W]`` to ``[..., cells, C * size * size]``."""
        patches = (
            F.pad(images, [GRID.padding] * 4).unfold(-2, GRID.size, GRID.stride).unfold(-2, GRID.size, GRID.stride)
        )
        return patches.movedim(-5, -3).flatten(-3).flatten(-3, -2)

    def _terms(self, foreground: Tensor, cell_bias: Tensor, coordinates: Tensor) -> Tensor:
        """Each patch's ``[K, 1 + D]`` terms in the softmax's denominator and numerator."""
        count = cell_bias.shape[-1]
        outputs = self.head(self.mlp(foreground / PIXEL_SCALE)).to(cell_bias.dtype)
        logits = SHARPNESS * outputs[..., :count] + cell_bias
        values = VALUE_SCALE * outputs[..., count:].unflatten(-1, (count, -1)) + coordinates[..., None, :]
        # Bounded logits need no maximum subtracted, so a patch's terms are the same in every image.
        weights = (LOGIT_BOUND * torch.tanh(logits / LOGIT_BOUND)).exp()[..., None]
        return torch.cat([weights, weights * values], dim=-1)
