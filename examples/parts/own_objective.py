"""An objective: ``PYTHONPATH=examples/parts cswm-train --objective own_objective:PredictAndSpread``."""

from dataclasses import dataclass

from torch.nn import functional as F

from cswm_rl.objectives.objective import Objective, one_step


class PredictAndSpread(Objective):
    """No negatives: a floor under each number's spread across the batch keeps the slots from collapsing."""

    @dataclass(frozen=True)
    class Options:
        spread_weight: float = 1.0

    def forward(self, model, batch):
        """Named terms, whose sum is the loss."""
        slots, predicted, following = one_step(model, batch)
        shortfall = (1 - (slots.var(dim=0) + 1e-4).sqrt()).relu()
        return {"error": F.mse_loss(predicted, following), "spread": self.options.spread_weight * shortfall.mean()}
