"""The energy-based loss of Kipf, van der Pol and Welling (2019), as their code computes it."""

from torch import Tensor

from cswm_rl.data.batches import Batch
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives.objective import Objective, one_step

SIGMA = 0.5
MARGIN = 1.0


def _energy(difference: Tensor) -> Tensor:
    return difference.square().sum(dim=2).mean(dim=1) / (2 * SIGMA**2)


def hinge_terms(slots: Tensor, predicted: Tensor, following: Tensor, shuffle: Tensor) -> dict[str, Tensor]:
    """Pulls ``[B, K, D]`` predictions to the states that followed, and pushes each state from a shuffled one."""
    return {
        "transition": _energy(predicted - following).mean(),
        "contrast": (MARGIN - _energy(slots - slots.index_select(0, shuffle))).relu().mean(),
    }


class Hinge(Objective):
    """Scores every one-step transition of the batch's windows."""

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        return hinge_terms(*one_step(model, batch), batch.negatives)
