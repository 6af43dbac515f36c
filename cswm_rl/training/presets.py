"""Named recipes. Options of the same name replace their fields."""

from dataclasses import fields, replace
from math import prod
from typing import Any

from cswm_data.episode import BufferInfo
from cswm_data.schema import as_stored, checked
from cswm_envs.errors import InputError
from cswm_envs.own_envs import OWN_ENVS
from cswm_rl.optim.optimiser import optimiser_options
from cswm_rl.parts.building import all_options
from cswm_rl.parts.finding import find
from cswm_rl.runs.recipe import Recipe
from cswm_rl.training.config import PresetName, TrainConfig

PRESETS = {
    "default": Recipe(
        encoder="objects",
        transition="objects",
        num_objects=64,
        embedding_dim=28,
        hidden_dim=96,
        stack_order="oldest_first",
        objective="tracks",
        window=10,
        batch_size=96,
        learning_rate=8e-3,
        optimiser="muon",
        steps=800,
    ),
    "keypoint": Recipe(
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
DEEP_STACK_PIXELS = 82_000  # PPO keeps 16,384 observations of 8 envs twice over, which must fit in 3 GB.


def _for_objective(recipe: Recipe, objective: str) -> Recipe:
    """A batch keeps its number of observations, so that objectives are compared at an equal budget."""
    settings: dict[str, Any] = {"window": 1} | getattr(find("objective", objective), "recipe", {})
    return replace(recipe, batch_size=recipe.batch_size * (recipe.window + 1) // (settings["window"] + 1), **settings)


def recipe_for(name: PresetName, config: TrainConfig, info: BufferInfo, steps: int) -> Recipe:
    """For data whose episodes usually have this many steps."""
    recipe = PRESETS[name]
    if name == "default":
        fitting = DEEP_STACK_PIXELS // prod(info.observation.size)
        return replace(recipe, stack=3 if min(fitting, 1 + (info.lead_frames or steps - recipe.window)) >= 3 else 2)
    if name == "keypoint":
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
    if name == "paper" and info.env and info.env.id in OWN_ENVS:
        recipe = replace(recipe, **OWN_ENVS[info.env.id].paper_settings)
    return _for_objective(recipe, str(config.objective or recipe.objective))


def with_options(recipe: Recipe, config: TrainConfig) -> Recipe:
    chosen = {field.name: value for field in fields(Recipe) if (value := getattr(config, field.name, None)) is not None}
    if config.steps or config.epochs:
        chosen |= {"steps": config.steps, "epochs": config.epochs}
    if config.ignore_actions:
        chosen["action_mode"] = "ignored"
    changed = replace(recipe, **chosen)
    # A part keeps its earlier options, unless another has taken its place.
    for kind in ("encoder", "transition", "objective"):
        earlier = getattr(recipe, f"{kind}_options") if changed.parts.get(kind) == recipe.parts.get(kind) else {}
        if (given := getattr(config, f"{kind}_options")) and kind not in changed.parts:
            raise InputError(f"This model has no {kind}, and was given options for one. Leave them out.")
        chosen[f"{kind}_options"] = (
            all_options(kind, changed.parts[kind], earlier | given) if kind in changed.parts else {}
        )
    earlier = recipe.optimiser_options if changed.optimiser == recipe.optimiser else {}
    chosen["optimiser_options"] = as_stored(optimiser_options(changed.optimiser, earlier | config.optimiser_options))
    return checked(replace(recipe, **chosen))
