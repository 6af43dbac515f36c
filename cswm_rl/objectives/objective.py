"""What the training loop asks of an objective."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from cswm_rl.data.batches import Batch
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.models.world_model import WorldModel
from cswm_rl.runtime import ranks

ENCODER_ALONE: dict[str, Any] = {"transition": "none", "action_mode": "ignored"}
TWO_VIEWS = ENCODER_ALONE | {"augment": ("crop", "colour", "blur"), "augment_per": "frame"}


@dataclass(frozen=True)
class Task:
    """What an objective may build itself from."""

    model: WorldModel
    data: Trajectories
    rows: Index
    """The training states."""
    seed: int
    temperature: float
    window: int = 1


class Objective(nn.Module):
    """Returns named terms whose sum is the loss. Its own parameters are trained with the model's.

    If it is ``capturable``, CUDA records ``forward`` once and replays it. It must then take random numbers from the
    batch, keep its state in buffers that it changes in place, and never read a tensor's value on the host.
    """

    recipe: ClassVar[dict[str, Any]] = {}
    """The defaults of training that it needs, if more than a window of one step."""
    uses_temperature = False
    capturable = False
    needs_frames = True

    def __init__(self, task: Task, options: Any = None) -> None:
        super().__init__()
        self.options, self.temperature = options, task.temperature

    def prepare(self, model: WorldModel, step: int) -> None:
        """Runs before each step, free of those limits."""

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        raise NotImplementedError


def whole_batch(own_slots: Tensor, rows: Tensor) -> Tensor:
    """``[B, N, K, D]``, from the slots of what ``batch.observe`` gave for ``[B, N]`` rows."""
    return ranks.join(own_slots.unflatten(0, (-1, rows.shape[1])), len(rows))


def encode(encoder: nn.Module, batch: Batch, rows: Tensor, afresh: bool = False) -> Tensor:
    return whole_batch(encoder(batch.observe(rows, afresh)), rows)


def one_step(model: WorldModel, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """For each of the batch's transitions: the slots, their prediction, and the slots that followed."""
    # Two calls, because the 2019 code normalises the two observations as separate batches.
    slots, following = (
        encode(model.encoder, batch, rows).flatten(0, 1) for rows in (batch.rows[:, :-1], batch.rows[:, 1:])
    )
    return slots, model.advance(slots, None if batch.actions is None else batch.actions.flatten(0, 1)), following
