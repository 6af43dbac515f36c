"""Named recipes. Options of the same name replace their fields."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace
from math import prod
from typing import Any

import numpy as np

from cswm_data.buffer import Buffer
from cswm_data.episode import BufferInfo
from cswm_data.schema import as_stored, checked
from cswm_envs.errors import InputError
from cswm_envs.own_envs import OWN_ENVS
from cswm_envs.spec import ObservationSpec
from cswm_rl.models.objects.layout import POSED
from cswm_rl.optim.optimiser import optimiser_options
from cswm_rl.parts.building import all_options
from cswm_rl.parts.finding import find
from cswm_rl.parts.tables import BUILT_IN, PAPER_EXTRACTORS, is_users
from cswm_rl.runs.recipe import Recipe
from cswm_rl.runs.run import Run
from cswm_rl.training.config import PresetName, TrainConfig
from cswm_rl.training.survey import Survey, survey

log = logging.getLogger(__name__)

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
BATCH_SLOTS, FEWEST_WINDOWS = 512, 16


def keypoint_flags(recipe: Recipe | TrainConfig) -> list[str]:
    """Those of its settings that a model of objects does not have."""
    usual = PRESETS["default"]
    fixed = ("memory", "outcomes", "looks", "slot_attention", "augment")
    names = [name for name in fixed if getattr(recipe, name) not in (None, getattr(usual, name))]
    names += ["stack"] * (recipe.stack not in (None, 2, 3))
    names += ["action_mode"] * (recipe.action_mode == "factored")
    names += ["transition"] * (recipe.transition in ("joint", "paper", "none"))
    names += ["objective"] * (recipe.objective in BUILT_IN["objective"].keys() - {usual.objective})
    return ["--" + name.replace("_", "-") for name in names]


def preset_name(config: TrainConfig) -> PresetName:
    """As far as the options tell. The default gives way to keypoint if the data shows no objects."""
    if config.preset not in (None, "default"):
        return config.preset
    if config.encoder in PAPER_EXTRACTORS and not config.preset:
        return "paper"
    if config.encoder or config.init:
        return (
            "default" if (config.encoder or Run(config.init or "").record.recipe.encoder) == "objects" else "keypoint"
        )
    # A user's objective may well compare slots by their index.
    shaped = (config.num_objects or config.embedding_dim or is_users(str(config.objective))) and not config.preset
    shaped = shaped or (config.embedding_dim or np.inf) <= POSED
    options = {
        kind: getattr(config, f"{kind}_options") for kind in ("encoder", "objective") if not getattr(config, kind)
    }
    foreign = any(
        given.keys() - all_options(kind, name, {}).keys()
        for kind, name in PRESETS["default"].parts.items()
        if (given := options.get(kind))
    )
    return "keypoint" if shaped or foreign or keypoint_flags(config) else "default"


def _for_objective(recipe: Recipe, objective: str) -> Recipe:
    """A batch keeps its number of observations, so that objectives are compared at an equal budget."""
    settings: dict[str, Any] = {"window": 1} | getattr(find("objective", objective), "recipe", {})
    return replace(recipe, batch_size=recipe.batch_size * (recipe.window + 1) // (settings["window"] + 1), **settings)


def _observation(config: TrainConfig, info: BufferInfo, found: Survey | None) -> ObservationSpec:
    """Large frames of objects take one byte a pixel, if the run can build its env, since agents store many."""
    if config.init and info.can_show(earlier := Run(config.init).record.observation):
        return replace(earlier, sticky=info.observation.sticky)
    if not found:
        return info.small_observation
    compact = info.small_size and info.actions.kind != "none" and not info.observation.grey
    return replace(info.observation, palette=found.palette if compact else None)


def _with_windows(recipe: Recipe, windows: int) -> Recipe:
    """A crowded screen fills a batch with few windows, and makes up for some of that with more steps."""
    windows = min(max(windows, FEWEST_WINDOWS), recipe.batch_size)
    return replace(
        recipe, batch_size=windows, steps=int(round((recipe.steps or 0) * (recipe.batch_size / windows) ** 0.6, -2))
    )


def fitting_preset(config: TrainConfig, buffers: Sequence[Buffer]) -> tuple[PresetName, Recipe, ObservationSpec]:
    """The preset for these options and this data, its recipe, and the form in which its model sees the frames."""
    name, info, found = preset_name(config), buffers[0].info, None
    if config.encoder == "objects" or (name == "default" and not config.init):
        found = survey(buffers, config.num_objects or PRESETS["default"].num_objects)
        if found.obstacle and not found.palette and config.encoder:
            raise InputError(f"No objects can be found in {buffers[0].path}: {found.obstacle}. Leave --encoder out.")
        if found.obstacle and not config.encoder:
            log.info("Using the keypoint preset, whose slots are not objects, because %s.", found.obstacle)
            name, found = "keypoint", None
    steps = int(np.median(np.concatenate([np.diff(buffer.step_offsets) for buffer in buffers])))
    recipe = recipe_for(name, config, info, steps)
    if name == "default" and config.init:
        recipe = _with_windows(recipe, Run(config.init).record.recipe.batch_size)
    elif name == "default" and found:
        recipe = _with_windows(recipe, int(BATCH_SLOTS / max(found.slots, 1)) // 8 * 8)
    return name, recipe, _observation(config, info, found)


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
