"""The autoencoder world model, a baseline of Kipf, van der Pol and Welling (2019): pixels in place of a contrast."""

from dataclasses import dataclass
from math import ceil

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_data.ranges import Weight
from cswm_rl.data.batches import Batch
from cswm_rl.models.spec import ModelSpec
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives.objective import Objective, Task, encode

CELL, CHANNELS = 4, 32


class Decoder(nn.Module):
    """The encoder's mirror: an MLP turns each slot into a coarse map, and a CNN turns the maps into logits."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        channels, self._height, self._width = spec.observation_shape
        hidden, cells = spec.hidden_dim, (ceil(self._height / CELL), ceil(self._width / CELL))
        self.maps = nn.Sequential(
            nn.Linear(spec.embedding_dim, hidden),
            nn.ReLU(),
            nn.Linear(hidden, cells[0] * cells[1]),
            nn.Unflatten(2, cells),
        )
        self.pixels = nn.Sequential(
            nn.Conv2d(spec.slots, CHANNELS, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(CHANNELS, channels * CELL**2, 1),
            nn.PixelShuffle(CELL),
        )

    def forward(self, slots: Tensor) -> Tensor:
        return torch.as_tensor(self.pixels(self.maps(slots)))[..., : self._height, : self._width]


def pixel_loss(logits: Tensor, pixels: Tensor) -> Tensor:
    """Binary cross-entropy with uint8 pixels, summed over each ``[C, H, W]`` image."""
    return F.binary_cross_entropy_with_logits(logits.float(), pixels / 255, reduction="sum") / len(pixels)


class Autoencoder(Objective):
    """Decodes each observation from its slots, and the next from their prediction. Targets are never augmented."""

    capturable = True

    @dataclass(frozen=True)
    class Options:
        prediction_weight: Weight = 1.0

    def __init__(self, task: Task, options: Options) -> None:
        super().__init__(task, options)
        self.decoder = Decoder(task.model.spec)

    def code(self, slots: Tensor, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        return slots, {}

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        codes, terms = self.code(encode(model.encoder, batch, batch.rows[:, :-1]).flatten(0, 1), batch)
        predicted = model.advance(codes, None if batch.actions is None else batch.actions.flatten(0, 1))
        return terms | {
            "reconstruction": pixel_loss(self.decoder(codes), batch.feed.stacks(batch.rows[:, :-1].flatten())),
            "prediction": self.options.prediction_weight
            * pixel_loss(self.decoder(predicted), batch.feed.stacks(batch.rows[:, 1:].flatten())),
        }
