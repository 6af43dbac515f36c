"""Named recipes. Options of the same name replace their fields."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from cswm_data.buffer import Buffer
from cswm_data.ranges import PositiveInt
from cswm_data.schema import checked
from cswm_envs.spec import StackDepth, StackOrder, StackSpec
from cswm_rl.models.spec import ActionMode, EncoderName, TransitionName
from cswm_rl.training.config import Few, Negatives, ObjectiveName, PresetName, TrainConfig


@dataclass(frozen=True)
class Recipe:
    """Everything besides the data that fixes a run's weights."""

    encoder: EncoderName
    transition: TransitionName
    num_objects: PositiveInt
    embedding_dim: PositiveInt
    hidden_dim: PositiveInt
    stack_order: StackOrder
    objective: ObjectiveName
    window: int
    batch_size: int
    learning_rate: float
    optimiser: Literal["adam", "muon"]
    steps: int | None = None
    epochs: int | None = None
    action_mode: ActionMode = "copied"
    stack: StackDepth = 2
    memory: Few = 1
    outcomes: Few = 1
    negatives: Negatives = "shuffled"
    seed: int = 0
    holdout: float = 0.1
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    @property
    def stacking(self) -> StackSpec:
        return StackSpec(self.stack, self.stack_order)


PRESETS = {
    "default": Recipe(
        encoder="keypoint",
        transition="joint",
        num_objects=12,
        embedding_dim=8,
        hidden_dim=256,
        stack_order="oldest_first",
        objective="rollout",
        window=10,
        batch_size=32,
        learning_rate=8e-3,
        optimiser="muon",
        stack=3,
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


GRID_WORLD: dict[str, Any] = {"num_objects": 5, "embedding_dim": 2, "action_mode": "factored", "epochs": 100}
PAPER_SETTINGS: dict[str, dict[str, Any]] = {
    "cswm/Shapes-v0": GRID_WORLD | {"encoder": "small"},
    "cswm/Blocks-v0": GRID_WORLD | {"encoder": "large"},
    "cswm/ThreeBody-v0": {"epochs": 100},
}
"""Where the paper departs from its Atari settings."""


def preset_name(config: TrainConfig) -> PresetName:
    return config.preset or ("default" if config.encoder in (None, "keypoint") else "paper")


def preset_recipe(name: PresetName, buffers: Sequence[Buffer]) -> Recipe:
    recipe, info = PRESETS[name], buffers[0].info
    if name == "default":
        # A deeper stack shows motion more exactly, but must leave an episode room for a whole window.
        steps = int(np.median(np.concatenate([np.diff(buffer.step_offsets) for buffer in buffers])))
        spare = info.lead_frames or max(1, steps - recipe.window)
        recipe = replace(recipe, stack=1 if info.observation.layers > 1 else min(recipe.stack, 1 + spare))
    if name == "paper" and info.paper_stack:
        recipe = replace(recipe, stack=info.paper_stack.depth, stack_order=info.paper_stack.order)
    if name == "paper" and info.env:
        recipe = replace(recipe, **PAPER_SETTINGS.get(info.env.id, {}))
    return recipe


def with_options(recipe: Recipe, config: TrainConfig) -> Recipe:
    chosen = {field.name: value for field in fields(Recipe) if (value := getattr(config, field.name, None)) is not None}
    if config.steps or config.epochs:
        chosen |= {"steps": config.steps, "epochs": config.epochs}
    if config.ignore_actions:
        chosen["action_mode"] = "ignored"
    return checked(replace(recipe, **chosen))
