"""Named recipes. Options of the same name replace their fields."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from cswm_data.buffer import Buffer
from cswm_data.episode import BufferInfo
from cswm_data.ranges import Count, PositiveInt
from cswm_data.schema import checked
from cswm_envs.spec import StackDepth, StackOrder, StackSpec
from cswm_rl.data.sampling import Augmentation, AugmentPer, Negatives, Sampling
from cswm_rl.models.spec import ActionMode, EncoderName, SlotAttentionPlace, TransitionName
from cswm_rl.training.config import Few, ObjectiveName, PresetName, TrainConfig


@dataclass(frozen=True)
class Recipe:
    """Everything besides the data that fixes a run's weights."""

    encoder: EncoderName
    transition: TransitionName
    num_objects: PositiveInt
    embedding_dim: PositiveInt
    hidden_dim: PositiveInt
    stack_order: StackOrder
    objective: ObjectiveName | Literal["similarity"]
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
    looks: Count = 0
    slot_attention: SlotAttentionPlace = "none"
    temperature: float = 0.1
    augment: tuple[Augmentation, ...] = ()
    augment_per: AugmentPer = "window"
    similarity: dict[str, Any] | None = None
    """The options of ``cswm similarity``, if that wrote the run."""

    @property
    def sampling(self) -> Sampling:
        return Sampling(**{field.name: getattr(self, field.name) for field in fields(Sampling)})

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
PRESETS["thesis"] = replace(
    PRESETS["paper"], encoder="large", num_objects=15, embedding_dim=10, stack=1, batch_size=512, epochs=20
)
LOOK_SLOTS = 12

ENCODER_ALONE: dict[str, Any] = {"transition": "none", "action_mode": "ignored"}
TWO_VIEWS = ENCODER_ALONE | {"augment": ("crop", "colour", "blur"), "augment_per": "frame"}
OBJECTIVE_SETTINGS: dict[str, dict[str, Any]] = {
    "scn": ENCODER_ALONE,
    "simclr": TWO_VIEWS,
    "vince": TWO_VIEWS | {"window": 3},
}
"""Where an objective needs more than a window of one step."""

WITH_TEMPERATURE = ("nt-xent", "simclr", "vince")
GRID_WORLD: dict[str, Any] = {"num_objects": 5, "embedding_dim": 2, "action_mode": "factored", "epochs": 100}
PAPER_SETTINGS: dict[str, dict[str, Any]] = {
    "cswm/Shapes-v0": GRID_WORLD | {"encoder": "small"},
    "cswm/Blocks-v0": GRID_WORLD | {"encoder": "large"},
    "cswm/ThreeBody-v0": {"epochs": 100},
}
"""Where the paper departs from its Atari settings."""


def preset_name(config: TrainConfig) -> PresetName:
    return config.preset or ("default" if config.encoder in (None, "keypoint", "looks") else "paper")


def _for_objective(recipe: Recipe, objective: ObjectiveName) -> Recipe:
    """A batch keeps its number of observations, so that objectives are compared at an equal budget."""
    settings: dict[str, Any] = {"window": PRESETS["default"].window if objective == "rollout" else 1}
    settings |= OBJECTIVE_SETTINGS.get(objective, {})
    return replace(recipe, batch_size=recipe.batch_size * (recipe.window + 1) // (settings["window"] + 1), **settings)


def preset_recipe(config: TrainConfig, buffers: Sequence[Buffer]) -> Recipe:
    steps = int(np.median(np.concatenate([np.diff(buffer.step_offsets) for buffer in buffers])))
    return recipe_for(config, buffers[0].info, steps)


def recipe_for(config: TrainConfig, info: BufferInfo, steps: int) -> Recipe:
    """For data whose episodes usually have this many steps."""
    name = preset_name(config)
    recipe = PRESETS[name]
    if name == "default":
        # A deeper stack shows motion more exactly, but must leave an episode room for a whole window.
        spare = info.lead_frames or max(1, steps - recipe.window)
        recipe = replace(
            recipe, stack=1 if info.observation.layers > 1 and info.paper_stack else min(recipe.stack, 1 + spare)
        )
        shaped = config.encoder or config.num_objects or config.embedding_dim
        if info.actions.kind == "none" and config.objective in (None, "rollout") and not shaped:
            recipe = replace(recipe, looks=LOOK_SLOTS)
    if name == "paper" and info.paper_stack:
        recipe = replace(recipe, stack=info.paper_stack.depth, stack_order=info.paper_stack.order)
    if name == "paper" and info.env:
        recipe = replace(recipe, **PAPER_SETTINGS.get(info.env.id, {}))
    return _for_objective(recipe, config.objective or recipe.objective)  # type: ignore[arg-type]


def with_options(recipe: Recipe, config: TrainConfig) -> Recipe:
    chosen = {field.name: value for field in fields(Recipe) if (value := getattr(config, field.name, None)) is not None}
    if config.steps or config.epochs:
        chosen |= {"steps": config.steps, "epochs": config.epochs}
    if config.ignore_actions:
        chosen["action_mode"] = "ignored"
    return checked(replace(recipe, **chosen))
