"""The optimisers behind the presets. Their state is plain tensors, and their schedule follows from the step."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from cswm_data.ranges import PositiveFloat, Share, Weight
from cswm_data.schema import from_plain
from cswm_rl.optim.muon import Muon


@dataclass(frozen=True)
class AdamOptions:
    """The paper's: a constant rate and nothing else."""

    betas: tuple[Share, Share] = (0.9, 0.999)
    weight_decay: Weight = 0.0


@dataclass(frozen=True)
class MuonOptions:
    """Muon for the weights of linear layers and AdamW for the rest, with clipped gradients and a rate that rises,
    holds and falls to zero.
    """

    betas: tuple[Share, Share] = (0.9, 0.99)
    weight_decay: Weight = 0.01
    momentum: Share = 0.9
    muon_rate: Weight = 2.0
    """As a multiple of Adam's."""
    max_gradient_norm: PositiveFloat = 5.0
    warmup_share: Weight = 0.05
    decay_share: Weight = 0.7


def optimiser_options(name: str, given: dict[str, Any]) -> AdamOptions | MuonOptions:
    what = f"The options of the optimiser {name}"
    return from_plain(AdamOptions, given, what) if name == "adam" else from_plain(MuonOptions, given, what)


class Optimiser:
    def __init__(
        self, network: nn.Module, options: AdamOptions | MuonOptions, rate: float, bfloat16: bool = True
    ) -> None:
        self._options, self._parameters = options, [weight for weight in network.parameters() if weight.requires_grad]
        linear = {module.weight for module in network.modules() if isinstance(module, nn.Linear)}
        matrices = [weight for weight in self._parameters if weight in linear and isinstance(options, MuonOptions)]
        others = [weight for weight in self._parameters if weight not in set(matrices)]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW([{"params": others}], rate, options.betas, weight_decay=options.weight_decay, fused=True)
        ]
        if isinstance(options, MuonOptions):
            self._parts.append(
                Muon(matrices, options.muon_rate * rate, options.weight_decay, bfloat16, options.momentum)
            )

    def clip(self) -> None:
        if isinstance(self._options, MuonOptions):
            nn.utils.clip_grad_norm_(self._parameters, self._options.max_gradient_norm)

    def step(self, progress: float) -> None:
        """``progress`` runs from 0 to 1 over the training."""
        share = 1.0
        if isinstance(options := self._options, MuonOptions):
            ramps = ((progress, options.warmup_share), (1 - progress, options.decay_share))
            share = min([1.0, *(done / length for done, length in ramps if length)])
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
