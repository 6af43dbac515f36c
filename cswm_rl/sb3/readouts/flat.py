"""The slots in a row."""

from torch import Tensor, nn

from cswm_rl.models.spec import ModelSpec


class FlatReadout(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()

    def forward(self, slots: Tensor) -> Tensor:
        return slots.flatten(1)
