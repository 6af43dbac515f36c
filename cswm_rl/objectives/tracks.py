"""The loss of a model whose slots are objects: each follows its own object, and the whole picks its true state."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_data.ranges import Count, PositiveFloat, Weight
from cswm_rl.data.batches import Batch
from cswm_rl.models.encoders.objects import ObjectEncoder
from cswm_rl.models.objects.following import futures, successors
from cswm_rl.models.objects.layout import COLUMNS, KIND, MEASURED, PLACE, POSED, PRESENT, SIZE, kinds_of, pick
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives.objective import Objective, Task
from cswm_rl.objectives.rollout import RolloutOptions, pick_loss
from cswm_rl.parts.tables import is_users

BLOCK_ROWS, WHOLE_SHARE = 128, 0.98
WIDEST, NARROWING_STEPS = 10, 500
NEARBY_STEPS, FEW_WINDOWS, SPARSE_STRIDE = 100, 40, 3


def _measure_all(encoder: ObjectEncoder, task: Task) -> Tensor:
    """``[rows, slots, F]`` with the objects first and then the vacancies, in as many slots as nearly all rows need."""
    blocks = []
    for rows in np.array_split(task.rows, 1 + len(task.rows) // BLOCK_ROWS):
        measured = encoder.measure(torch.from_numpy(task.data.observations(rows)))
        ranks = measured[..., PRESENT] + (measured[..., KIND] > 0)
        counts = ranks.count_nonzero(dim=1)
        order = ranks.argsort(dim=1, descending=True, stable=True)[:, : max(1, int(counts.max()))]
        blocks.append((rows, counts, pick(measured, order).half()))
    slots = max(1, int(np.quantile(np.concatenate([counts for _, counts, _ in blocks]), WHOLE_SHARE, method="higher")))
    table = torch.zeros(len(task.data.frame_ids), slots, COLUMNS, dtype=torch.float16)
    for rows, _, measured in blocks:
        table[rows, : measured.shape[1]] = measured[:, :slots]
    return table


class Tracks(Objective):
    """Unrolls the transition over each window. The finder has no weights, so it runs once, before training."""

    @dataclass(frozen=True)
    class Options:
        tolerance: PositiveFloat = 1.5
        """A miss costs the logarithm of its size in these many pixels, so a prediction takes one side."""
        place_weight: Weight = 1.0
        size_weight: Weight = 0.5
        pose_weight: Weight = 3.0
        presence_weight: Weight = 2.0
        contrast_weight: Weight = 0.15
        rivals: Count = 6

    recipe: ClassVar = {"window": 10}
    needs_frames = False
    measured: Tensor
    futures: Tensor
    bounds: Tensor
    ids: Tensor
    tolerance: Tensor

    def __init__(self, task: Task, options: Options) -> None:
        super().__init__(task, options)
        encoder = task.model.object_encoder()
        table = _measure_all(encoder, task)
        pairs = zip(table[:-1].split(32 * BLOCK_ROWS), table[1:].split(32 * BLOCK_ROWS), strict=True)
        following = np.concatenate(
            [successors(now.float().numpy(), then.float().numpy(), encoder.finder.side) for now, then in pairs]
        )
        kinds, counts = table[..., KIND].short().numpy(), table[..., PRESENT].sum(dim=1).short().numpy()
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(RolloutOptions.initial_sharpness)))
        data = task.data
        tables = {
            "measured": table.numpy(),
            "futures": futures(kinds, counts, following, task.window),
            "bounds": np.stack([data.first_row, data.last_row], axis=1)[data.episode_of_row],
            "tolerance": np.ones(1, np.float32),
            "ids": data.observation_ids.view(np.int64),
        }
        for name, values in tables.items():
            self.register_buffer(name, torch.from_numpy(values), persistent=False)

    def prepare(self, model: WorldModel, step: int) -> None:
        """The tolerance starts wide. A narrow one sees no gain in the first part of a long move."""
        pixels = self.options.tolerance * WIDEST ** max(0, 1 - step / NARROWING_STEPS)
        self.tolerance.fill_(2 * pixels / model.object_encoder().finder.side)

    def _contrast(self, encoder: ObjectEncoder, path: Tensor, batch: Batch) -> Tensor:
        """Among the rivals are other states from about that time, which are the hardest to tell apart.

        The cost grows with the square of the batch, so a large one takes only some of its steps.
        """
        stride, middle = 1 if len(path) <= FEW_WINDOWS else SPARSE_STRIDE, batch.rows[:, path.shape[1] // 2, None]
        steps, draws = slice((path.shape[1] - 1) % stride, None, stride), batch.uniform(len(path), self.options.rivals)
        nearby = (middle + (NEARBY_STEPS * (2 * draws - 1) ** 3).long()).clamp(*self.bounds[middle].unbind(2))
        rows = torch.cat([batch.rows[:, 1:][:, steps], nearby], dim=1)
        guesses, states = map(encoder.summarise, (path[:, steps], encoder.describe(self.measured[rows].float())))
        return pick_loss(guesses, states, self.ids[rows], self.log_sharpness.exp(), RolloutOptions())

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        encoder, options, measured = model.object_encoder(), self.options, self.measured[batch.rows].float()
        start, places = encoder.describe(measured[:, 0]), self.futures[batch.rows[:, 0]].long()
        spare = model.spec.num_objects - start.shape[1] if is_users(model.spec.transition) else 0
        path = model.unroll(F.pad(start, (0, 0, 0, spare))[:, None], batch.actions, places.shape[1])
        with torch.autocast(path.device.type, enabled=False):
            true = encoder.describe(measured[:, 1:].take_along_dim(places.clamp(min=0)[..., None], dim=2)).detach()
            path, there = path[:, :, : start.shape[1]], places >= 0
            errors, weights = path - true, encoder.kind_weights[kinds_of(start)][:, None]
            chances = path[..., PRESENT].clamp(1e-4, 1 - 1e-4)
            # The square draws back a presence that a user's transition has taken out of range.
            presence = (path[..., PRESENT] - chances).square() - chances.where(there, 1 - chances).log()
            terms = {
                "place": (errors[..., PLACE] / self.tolerance).square().sum(dim=3).log1p() * there,
                "size": errors[..., SIZE].abs().sum(dim=3) * there,
                "pose": errors[..., MEASURED:POSED].square().mean(dim=3) * there,
                "presence": presence,
            }
            means = {name: (term * weights).sum() / (1 + (there * weights).sum()) for name, term in terms.items()}
            means["contrast"] = self._contrast(encoder, path, batch)
        return {name: getattr(options, f"{name}_weight") * mean for name, mean in means.items()}
