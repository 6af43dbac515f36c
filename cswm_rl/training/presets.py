"""Named recipes. Options of the same name replace their fields."""

from dataclasses import dataclass, fields, replace
from typing import Literal

from cswm_envs.spec import StackOrder, StackSpec
from cswm_rl.models.spec import ActionMode, EncoderName, TransitionName
from cswm_rl.training.config import ObjectiveName, TrainConfig


@dataclass(frozen=True)
class Recipe:
    """Everything besides the data that fixes a run's weights."""

    encoder: EncoderName
    transition: TransitionName
    num_objects: int
    embedding_dim: int
    hidden_dim: int
    stack_order: StackOrder
    objective: ObjectiveName
    window: int
    batch_size: int
    learning_rate: float
    optimiser: Literal["adam", "muon"]
    steps: int | None = None
    epochs: int | None = None
    action_mode: ActionMode = "copied"
    stack: int = 2
    seed: int = 0
    holdout: float = 0.1
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    @property
    def stacking(self) -> StackSpec:
        return StackSpec(self.stack, self.stack_order)


PRESETS = {
    "default": Recipe(
        encoder="keypoint",
        transition="light",
        num_objects=8,
        embedding_dim=8,
        hidden_dim=128,
        stack_order="oldest_first",
        objective="rollout",
        window=10,
        batch_size=32,
        learning_rate=3e-3,
        optimiser="muon",
        steps=4000,
    ),
    "paper": Recipe(
        encoder="medium",
        transition="paper",
        num_objects=3,
        embedding_dim=4,
        hidden_dim=512,
        stack_order="newest_first",
        objective="hinge",
        window=1,
        batch_size=1024,
        learning_rate=5e-4,
        optimiser="adam",
        epochs=200,
    ),
}


def with_options(recipe: Recipe, config: TrainConfig) -> Recipe:
    chosen = {field.name: value for field in fields(Recipe) if (value := getattr(config, field.name, None)) is not None}
    if config.steps or config.epochs:
        chosen |= {"steps": config.steps, "epochs": config.epochs}
    if config.ignore_actions:
        chosen["action_mode"] = "ignored"
    return replace(recipe, **chosen)
