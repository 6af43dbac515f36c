"""The extras that an encoder may offer. A plain ``nn.Module`` has none of them."""

from typing import Any

import torch
from torch import Tensor, nn

from cswm_rl.runtime.patches import Observations, PatchGrid


class SlotEncoder(nn.Module):
    """Maps N observations, with pixels from 0 to 255, to ``[N, K, D]`` slots."""

    patch_grid: PatchGrid | None = None
    """Set if the encoder also accepts :class:`SharedPatches` on this grid."""

    def adapt(self, frames: Tensor) -> None:
        """Takes what the encoder needs from a sample of uint8 training frames, once, before the first step."""

    def summarise(self, slots: Tensor) -> Tensor:
        """``[..., K, D]`` slots as ``[..., F]`` vectors, whose Euclidean distances are the model's."""
        return slots.flatten(-2)

    def as_encoded(self, slots: Tensor) -> Tensor:
        """Predicted ``[B, K, D]`` slots in the order and the form that the encoder would give them."""
        return slots

    def attention(self, pixels: Tensor) -> Tensor | None:
        """``[N, K, h, w]`` maps of where each slot looks, for pictures."""
        return None

    def with_terms(self, observations: Observations) -> tuple[Tensor, dict[str, Tensor]]:
        """The slots, and any terms that the encoder itself offers to a loss."""
        return self(observations), {}


class _NoExtras(SlotEncoder):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self._encoder = encoder

    def forward(self, pixels: Tensor) -> Any:
        return self._encoder(pixels)


def extras_of(encoder: nn.Module) -> SlotEncoder:
    """Names alone would not do, since a plain module may well have a layer called ``attention``."""
    return encoder if isinstance(encoder, SlotEncoder) else _NoExtras(encoder)


def _float_pixels(encoder: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(
        each.to(torch.float32, copy=True, memory_format=torch.contiguous_format) if isinstance(each, Tensor) else each
        for each in inputs
    )


def _float_slots(encoder: nn.Module, inputs: Any, slots: Any) -> Any:
    return slots.float() if isinstance(slots, Tensor) else slots


def give_floats(encoder: nn.Module) -> None:
    """Callers have bytes, floats and bfloat16 in any layout. A user's encoder always meets a contiguous float32 copy,
    which it may view or change, and its slots become float32.
    """
    encoder.register_forward_pre_hook(_float_pixels)
    encoder.register_forward_hook(_float_slots)
