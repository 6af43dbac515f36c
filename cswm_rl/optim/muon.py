"""Muon (Jordan et al., 2024): momentum, with each matrix's update made nearly orthogonal.

``torch.optim.Muon`` always multiplies in bfloat16, which is some 70 times slower on a CPU that must emulate it.
This one gives the same updates where the hardware has bfloat16, and treats matrices of one shape together.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from cswm_rl.runtime.hardware import has_fast_bfloat16

NEWTON_SCHULZ_STEPS, COEFFICIENTS = 5, (3.4445, -4.7750, 2.0315)
ADAM_STEP_SIZE = 0.2  # The root mean square of a typical Adam update, so that the two can share a learning rate.


def _orthogonalised(matrices: Tensor) -> Tensor:
    linear, cubic, quintic = COEFFICIENTS
    tall = matrices.shape[1] > matrices.shape[2]
    wide = matrices.mT if tall else matrices
    wide = wide / torch.linalg.vector_norm(wide, dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = wide @ wide.mT
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), wide, beta=linear)
    return wide.mT if tall else wide


class Muon(torch.optim.Optimizer):
    def __init__(
        self,
        matrices: Sequence[Tensor],
        lr: float,
        weight_decay: float = 0.0,
        bfloat16: bool = True,
        momentum: float = 0.9,
    ) -> None:
        self._bfloat16, self._momentum = bfloat16, momentum
        super().__init__([{"params": list(matrices)}], {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            if not (state := self.state[weight]):
                state["momentum_buffer"] = torch.zeros_like(weight)
            ahead = weight.grad.lerp(state["momentum_buffer"].lerp_(weight.grad, 1 - self._momentum), self._momentum)
            halved = self._bfloat16 and has_fast_bfloat16(weight.device)
            by_shape[weight.shape].append((weight, ahead.bfloat16() if halved else ahead))
        for shape, pairs in by_shape.items():
            weights, updates = zip(*pairs, strict=True)
            for weight, update in zip(weights, _orthogonalised(torch.stack(updates)), strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update, alpha=-group["lr"] * ADAM_STEP_SIZE * max(shape) ** 0.5)
