"""The optimisers behind the presets. Their state is plain tensors, and their schedule follows from the step."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from cswm_rl.training.muon import Muon

WARMUP_SHARE = 0.05
DECAY_SHARE = 0.7
MAX_GRADIENT_NORM = 5.0
WEIGHT_DECAY = 0.01
MUON_RATE = 2.0  # As a multiple of Adam's.


class Optimiser:
    """``adam`` is the paper's: a constant rate and nothing else. ``muon`` uses Muon for the weights of linear
    layers and AdamW for the rest, with clipped gradients and a rate that rises, holds and falls to zero.
    """

    def __init__(self, network: nn.Module, kind: Literal["adam", "muon"], rate: float, bfloat16: bool = True) -> None:
        self._kind, self._parameters = kind, [weight for weight in network.parameters() if weight.requires_grad]
        self._parts: list[torch.optim.Optimizer]
        if kind == "adam":
            self._parts = [torch.optim.Adam(self._parameters, rate, fused=True)]
            return
        matrices = [
            module.weight
            for module in network.modules()
            if isinstance(module, nn.Linear) and module.weight.requires_grad
        ]
        others = [weight for weight in self._parameters if all(weight is not matrix for matrix in matrices)]
        self._parts = [
            torch.optim.AdamW([{"params": others}], rate, betas=(0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True),
            Muon(matrices, MUON_RATE * rate, WEIGHT_DECAY, bfloat16),
        ]

    def clip(self) -> None:
        if self._kind == "muon":
            nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)

    def step(self, progress: float) -> None:
        """``progress`` runs from 0 to 1 over the training."""
        share = min(progress / WARMUP_SHARE, 1, (1 - progress) / DECAY_SHARE) if self._kind == "muon" else 1
        for part in self._parts:
            part.param_groups[0]["lr"] = share * part.defaults["lr"]
            part.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{number}.{index}.{name}": tensor
            for number, part in enumerate(self._parts)
            for index, entries in part.state_dict()["state"].items()
            for name, tensor in entries.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states: list[dict[str, Any]] = [part.state_dict() | {"state": {}} for part in self._parts]
        for key, tensor in tensors.items():
            number, index, name = key.split(".")
            states[int(number)]["state"].setdefault(int(index), {})[name] = tensor
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)
