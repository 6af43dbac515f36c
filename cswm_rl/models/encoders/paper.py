"""The object extractor and slot encoder of Kipf, van der Pol and Welling (2019)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.models.encoders.base import SlotEncoder
from cswm_rl.models.encoders.convolution import Convolution
from cswm_rl.models.encoders.counted_norm import CountedBatchNorm
from cswm_rl.models.layers import FullPrecisionLinear, paper_mlp
from cswm_rl.models.spec import ModelSpec
from cswm_rl.runtime.patches import Observations, PatchGrid, SharedPatches


class Extractor(NamedTuple):
    convolutions: list[tuple[int, int, int]]
    """Kernel size, stride and padding."""
    leak: float
    patch_grid: PatchGrid | None


EXTRACTORS = {
    "small": Extractor([(10, 10, 0), (1, 1, 0)], 0.0, PatchGrid(10, 10, 0)),
    "medium": Extractor([(9, 1, 4), (5, 5, 0)], 0.01, PatchGrid(13, 5, 4)),
    "large": Extractor([(3, 1, 1)] * 4, 0.0, None),
}


class PaperEncoder(SlotEncoder):
    """A CNN gives one sigmoid map for each slot, and an MLP that the slots share turns each map into a vector."""

    capturable = True

    def __init__(self, spec: ModelSpec, maps: int | None = None) -> None:
        super().__init__()
        layers, self._leak, self.patch_grid = EXTRACTORS[spec.encoder]
        channels, height, width = spec.observation_shape
        widths = [channels, *[max(1, spec.hidden_dim // 16)] * (len(layers) - 1), maps or spec.num_objects]
        convolutions = [Convolution(widths[index], widths[index + 1], *layer) for index, layer in enumerate(layers)]
        for convolution in convolutions:
            nn.init.xavier_uniform_(convolution.weight)
            nn.init.zeros_(convolution.get_parameter("bias"))
        self.convolutions = nn.ModuleList(convolutions)
        self.norms = nn.ModuleList(CountedBatchNorm(width) for width in widths[1:-1])
        stride = self.patch_grid.stride if self.patch_grid else 1
        if spec.encoder == "medium" and (height % stride or width % stride):
            self.patch_grid = None  # Pixels past the last cell count in the normalisation, but lie in no patch.
        last = FullPrecisionLinear(spec.hidden_dim, spec.embedding_dim)
        self.map_shape = (height // stride, width // stride)
        self.mlp = paper_mlp(self.map_shape[0] * self.map_shape[1], spec.hidden_dim, last)

    def forward(self, observations: Observations) -> Tensor:
        if isinstance(observations, SharedPatches):
            cells = self._extract(observations.pixels, observations.counts).flatten(1)
            # Summing the gradients of a common patch needs more digits than bfloat16 has.
            maps = cells.to(self.mlp[0].get_parameter("weight").dtype).index_select(0, observations.layout.flatten())
            slots = self._embed(maps.unflatten(0, observations.layout.shape).transpose(1, 2))
            return slots.index_select(0, observations.order)
        return self._embed(self._extract(observations).flatten(2))

    def attention(self, pixels: Tensor) -> Tensor:
        return self._extract(pixels)

    def _embed(self, maps: Tensor) -> Tensor:
        return torch.unflatten(self.mlp(maps.flatten(0, 1)), 0, maps.shape[:2])

    def _extract(self, pixels: Tensor, counts: Tensor | None = None) -> Tensor:
        first = self.convolutions[0]
        assert isinstance(first, Convolution)
        maps = first.of_images(pixels) if counts is None else first.of_patches(pixels)
        for norm, convolution in zip(self.norms, self.convolutions[1:], strict=True):
            maps = convolution(F.leaky_relu(norm(maps, counts), self._leak, inplace=True))
        return maps.sigmoid()
