"""The energy-based loss of Kipf, van der Pol and Welling (2019), as their code computes it."""

from dataclasses import dataclass

from torch import Tensor

from cswm_data.ranges import PositiveFloat, Weight
from cswm_rl.data.batches import Batch
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives.objective import Objective, one_step


@dataclass(frozen=True)
class HingeOptions:
    sigma: PositiveFloat = 0.5
    margin: Weight = 1.0
    contrast_weight: Weight = 1.0


def _energy(difference: Tensor, sigma: float) -> Tensor:
    return difference.square().sum(dim=2).mean(dim=1) / (2 * sigma**2)


def hinge_terms(
    slots: Tensor, predicted: Tensor, following: Tensor, shuffle: Tensor, options: HingeOptions
) -> dict[str, Tensor]:
    """Pulls ``[B, K, D]`` predictions to the states that followed, and pushes each state from a shuffled one."""
    return {
        "transition": _energy(predicted - following, options.sigma).mean(),
        "contrast": options.contrast_weight
        * (options.margin - _energy(slots - slots.index_select(0, shuffle), options.sigma)).relu().mean(),
    }


class Hinge(Objective):
    """Scores every one-step transition of the batch's windows."""

    Options = HingeOptions
    capturable = True

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        return hinge_terms(*one_step(model, batch), batch.negatives, self.options)
