"""Which preset suits the options and the data."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cswm_data.buffer import Buffer
from cswm_data.episode import BufferInfo
from cswm_envs.errors import InputError
from cswm_envs.spec import ObservationSpec
from cswm_rl.models.objects.layout import POSED
from cswm_rl.parts.building import all_options
from cswm_rl.parts.tables import BUILT_IN, PAPER_EXTRACTORS, is_users
from cswm_rl.runs.recipe import Recipe
from cswm_rl.runs.run import Run
from cswm_rl.runs.view import env_name
from cswm_rl.training.config import PresetName, TrainConfig
from cswm_rl.training.presets import PRESETS, recipe_for
from cswm_rl.training.survey import Survey, survey

log = logging.getLogger(__name__)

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


def _has_foreign_options(config: TrainConfig) -> bool:
    """Options for the usual encoder or objective, which those of objects do not have."""
    return any(
        getattr(config, f"{kind}_options").keys() - all_options(kind, name, {}).keys()
        for kind, name in PRESETS["default"].parts.items()
        if kind != "transition" and not getattr(config, kind)
    )


def preset_name(config: TrainConfig) -> PresetName:
    """As far as the options tell. The default gives way to keypoint if the data shows no objects."""
    if config.preset not in (None, "default"):
        return config.preset
    if config.encoder in PAPER_EXTRACTORS and not config.preset:
        return "paper"
    if encoder := config.encoder or (config.init and Run(config.init).record.recipe.encoder):
        return "default" if encoder == "objects" else "keypoint"
    # A user's objective may well compare slots by their index.
    shaped = (config.num_objects or config.embedding_dim or is_users(str(config.objective))) and not config.preset
    too_narrow = (config.embedding_dim or np.inf) <= POSED
    return "keypoint" if shaped or too_narrow or _has_foreign_options(config) or keypoint_flags(config) else "default"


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
        earlier = Run(config.init).record
        if earlier.env and info.env and env_name(earlier.env) != env_name(info.env):
            raise InputError(f"{config.init} finds the objects of {earlier.env.id}, and no others. Leave --init out.")
        recipe = _with_windows(recipe, earlier.recipe.batch_size)
    elif name == "default" and found:
        recipe = _with_windows(recipe, int(BATCH_SLOTS / max(found.slots, 1)) // 8 * 8)
    return name, recipe, _observation(config, info, found)
