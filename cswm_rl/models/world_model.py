"""The world model: an encoder from pixels to slots, and a transition from slots to the next slots."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cswm_envs.errors import InputError
from cswm_rl.models.encoder import SlotEncoder
from cswm_rl.models.keypoint_encoder import KeypointEncoder
from cswm_rl.models.light_transition import LightTransition
from cswm_rl.models.paper_encoder import PaperEncoder
from cswm_rl.models.paper_transition import PaperTransition
from cswm_rl.models.spec import ModelSpec

ENCODERS: dict[str, Callable[[ModelSpec], SlotEncoder]] = {
    "keypoint": KeypointEncoder,
    "small": PaperEncoder,
    "medium": PaperEncoder,
    "large": PaperEncoder,
}
TRANSITIONS: dict[str, Callable[[ModelSpec, int], nn.Module]] = {
    "light": LightTransition,
    "paper": PaperTransition,
}


def _as_tensor(values: Any) -> Tensor:
    # NumPy arrays may be read-only or reversed, and torch shares memory with neither.
    return values if isinstance(values, Tensor) else torch.from_numpy(np.require(values, requirements=["C", "W"]))


class WorldModel(nn.Module):
    """A C-SWM. :meth:`encode` and :meth:`predict` check their input; training calls the parts directly.

    Both give plain tensors when the weights are frozen, as those of :func:`cswm_rl.load` are.
    """

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        width = {"ignored": 0, "copied": spec.actions.size, "factored": spec.actions.size // spec.num_objects}
        self._action_width = width[spec.action_mode]
        self.encoder = ENCODERS[spec.encoder](spec)
        self.transition = TRANSITIONS[spec.transition](spec, self._action_width)

    def forward(self, observations: Any) -> Tensor:
        return self.encode(observations)

    def encode(self, observations: Any) -> Tensor:
        """uint8 ``[B, C, H, W]``, an array or a tensor, to ``[B, K, D]`` slots."""
        pixels = _as_tensor(observations)
        if pixels.dtype != torch.uint8 or pixels.shape[1:] != self.spec.observation_shape:
            raise InputError(
                f"encode takes uint8 pixels of shape [B, {str(self.spec.observation_shape)[1:-1]}] (stacked frames, "
                f"channels first), but got {pixels.dtype} {list(pixels.shape)}."
            )
        return torch.as_tensor(self.encoder(pixels.to(next(self.parameters()).device)))

    def predict(self, slots: Any, actions: Any = None) -> Tensor:
        """The ``[B, K, D]`` slots one step later. ``actions`` is ``[B]``, or ``[B, A]`` if continuous."""
        weight = next(self.parameters())
        slots = _as_tensor(slots).to(weight)
        if slots.shape[1:] != (self.spec.num_objects, self.spec.embedding_dim):
            raise InputError(
                f"predict takes slots of shape [B, {self.spec.num_objects}, {self.spec.embedding_dim}], "
                f"but got {list(slots.shape)}."
            )
        if self.spec.action_mode == "ignored":
            return self.advance(slots, None)
        return self.advance(slots, self._checked_actions(actions, len(slots)).to(weight.device))

    def advance(self, slots: Tensor, actions: Tensor | None) -> Tensor:
        """:meth:`predict` without its checks."""
        shape = (*slots.shape[:2], self._action_width)
        if actions is None or self.spec.action_mode == "ignored":
            features = slots.new_zeros(shape)
        else:
            if self.spec.actions.kind == "discrete":
                actions = actions[:, None] == torch.arange(self.spec.actions.size, device=slots.device)
            features = actions.to(slots.dtype)
            features = features.view(shape) if self.spec.action_mode == "factored" else features[:, None].expand(shape)
        return slots + torch.as_tensor(self.transition(slots, features))

    def _checked_actions(self, actions: Any, count: int) -> Tensor:
        kind, size = self.spec.actions.kind, self.spec.actions.size
        shape = [count] if kind == "discrete" else [count, size]
        if actions is None:
            raise InputError(f"This model was trained with actions, so predict needs them, in shape {shape}.")
        values = _as_tensor(actions)
        if list(values.shape) != shape:
            raise InputError(f"predict takes actions of shape {shape}, but got {list(values.shape)}.")
        if kind == "discrete" and (values.is_floating_point() or ((values < 0) | (values >= size)).any()):
            raise InputError(f"Actions must be integers from 0 to {size - 1}, but got {values.unique().tolist()}.")
        return values.contiguous()
