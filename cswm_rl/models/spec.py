"""Everything that fixes a world model's shape."""

from dataclasses import dataclass
from typing import Literal

from cswm_envs.spec import ActionSpec

EncoderName = Literal["keypoint", "small", "medium", "large"]
TransitionName = Literal["light", "paper"]
ActionMode = Literal["copied", "factored", "ignored"]


@dataclass(frozen=True)
class ModelSpec:
    observation_shape: tuple[int, int, int]
    actions: ActionSpec
    encoder: EncoderName
    transition: TransitionName
    action_mode: ActionMode
    num_objects: int
    embedding_dim: int
    hidden_dim: int
