"""What the training loop asks of an objective."""

from torch import Tensor, nn

from cswm_rl.data.batches import Batch
from cswm_rl.models.spec import ModelSpec
from cswm_rl.models.world_model import WorldModel


class Objective(nn.Module):
    """Returns named terms whose sum is the loss. Its own parameters are trained with the model's."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        raise NotImplementedError
