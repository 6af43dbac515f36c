"""Muon (Jordan et al., 2024) as an ``optimizer_class`` for SB3, with which PPO needs far fewer steps than with Adam."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from cswm_rl.optim.muon import Muon

NARROWEST_MATRIX = 20  # Leaves the layers that give actions and values to Adam.


class MuonAndAdam(torch.optim.Adam):
    """SB3 takes one optimiser, and Muon takes only matrices. Its momentum is not saved with the agent."""

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, **options: Any) -> None:
        weights = [weight for weight in parameters if weight.requires_grad]
        matrices = {weight: None for weight in weights if weight.ndim == 2 and min(weight.shape) > NARROWEST_MATRIX}
        super().__init__([weight for weight in weights if weight not in matrices], lr, eps=1e-5, fused=True, **options)
        self._muon = Muon(list(matrices), lr)

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none)
        self._muon.zero_grad(set_to_none)

    def step(self, closure: None = None) -> Tensor | None:  # type: ignore[override]
        self._muon.param_groups[0]["lr"] = self.param_groups[0]["lr"]
        self._muon.step()
        return super().step()  # type: ignore[no-any-return]
