"""The variational autoencoder world model. The slots are the means of the posterior."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cswm_data.ranges import Weight
from cswm_rl.data.batches import Batch
from cswm_rl.models.layers import FullPrecisionLinear
from cswm_rl.objectives.autoencoder import Autoencoder
from cswm_rl.objectives.objective import Task


def prior_divergence(means: Tensor, log_variances: Tensor) -> Tensor:
    """The KL divergence of ``[B, K, D]`` Gaussians from the standard one, summed over each sample."""
    return (means.square() + log_variances.exp() - 1 - log_variances).sum() / (2 * len(means))


class Vae(Autoencoder):
    @dataclass(frozen=True)
    class Options(Autoencoder.Options):
        prior_weight: Weight = 1.0

    def __init__(self, task: Task, options: Options) -> None:
        super().__init__(task, options)
        self.log_variance = FullPrecisionLinear(task.model.spec.features, task.model.spec.features)

    def code(self, slots: Tensor, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        log_variances = self.log_variance(slots.flatten(1)).view(slots.shape).clamp(-12, 4)
        noise = torch.randn(slots.shape, generator=batch.generator, device=slots.device)
        return slots + noise * (log_variances / 2).exp(), {
            "prior": self.options.prior_weight * prior_divergence(slots, log_variances)
        }
