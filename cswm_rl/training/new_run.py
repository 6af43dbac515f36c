"""Fitting a recipe to the data, which gives a new run's record."""

import logging
from dataclasses import replace
from importlib.metadata import version
from math import ceil
from pathlib import Path

import numpy as np
from torch import distributed as dist

from cswm_envs.errors import InputError
from cswm_envs.spec import ActionSpec
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.models.units import ActionScale, RewardScale
from cswm_rl.parts.finding import find, source_fingerprints
from cswm_rl.parts.tables import is_users
from cswm_rl.runs.holding_out import hold_out, split_episodes
from cswm_rl.runs.recipe import Recipe
from cswm_rl.runs.record import FORMAT_VERSION, DataSource, RunRecord
from cswm_rl.runs.run import Run
from cswm_rl.runs.seen import Seen, steps_in
from cswm_rl.runtime import ranks
from cswm_rl.training.choosing import keypoint_flags
from cswm_rl.training.config import TrainConfig

log = logging.getLogger(__name__)

OBSERVATIONS_A_STEP, FEWEST_STEPS, MOST_STEPS = 13, 3000, 8000
MOST_STEPS_WITH_LOOKS = 6000  # Those steps take half as long again.


def uses_temperature(objective: str) -> bool:
    return bool(getattr(find("objective", objective), "uses_temperature", is_users(objective)))


def fit_model(recipe: Recipe, config: TrainConfig, actions: ActionSpec) -> Recipe:
    if actions.kind == "none":
        recipe = replace(recipe, action_mode="ignored")
    if recipe.encoder == "objects" and (flags := keypoint_flags(recipe)):
        raise InputError(f"A model of objects cannot take this {' or '.join(flags)}. Use --preset keypoint alone.")
    if recipe.encoder != "objects" and (recipe.transition == "objects" or recipe.objective == "tracks"):
        raise InputError(
            f"The objects transition and the tracks objective need slots that are objects, which the {recipe.encoder} "
            "encoder does not give. Leave them out."
        )
    if recipe.action_mode == "factored" and actions.size % recipe.num_objects:
        raise InputError(
            f"{actions} cannot be factored over {recipe.num_objects} slots. Change --num-objects or --action-mode."
        )
    objective = find("objective", recipe.objective)
    if (
        recipe.objective != "rollout"
        and not is_users(recipe.objective)
        and (max(recipe.memory, recipe.outcomes) > 1 or recipe.looks)
    ):
        raise InputError(
            f"The {recipe.objective} objective cannot train --memory, --outcomes or --looks. Use --objective rollout."
        )
    if recipe.transition != "none" and getattr(objective, "recipe", {}).get("transition"):
        raise InputError(f"The {recipe.objective} objective trains no transition. Leave --transition out.")
    if recipe.objective == "simclr" and not recipe.augment:
        raise InputError("The two views of simclr would be equal. Give --augment one or more kinds, or leave it out.")
    if config.temperature and not uses_temperature(recipe.objective):
        raise InputError(f"The {recipe.objective} objective has no temperature. Leave --temperature out.")
    if config.augment_per and not recipe.augment:
        raise InputError("--augment-per applies to augmentation, and there is none. Give --augment, or leave it out.")
    sharing = recipe.num_objects if recipe.action_mode == "factored" else 1
    if config.action_dim and recipe.action_mode != "ignored" and config.action_dim * sharing != actions.size:
        raise InputError(
            f"--action-dim {config.action_dim} with {recipe.action_mode} actions means {config.action_dim * sharing} "
            f"in all, but the buffer has {actions}. Check --copy-action, or leave --action-dim out."
        )
    return recipe


def _fit_batches(recipe: Recipe, config: TrainConfig, data: Trajectories, episodes: Index) -> Recipe:
    window = config.window or min(recipe.window, max(1, int(np.median(data.steps[episodes]))))
    windows = len(data.window_starts(episodes, window))
    if windows < 2:
        raise InputError(
            f"The training episodes hold {windows} windows of {window} steps after a stack of {recipe.stack} frames, "
            "and a batch needs two. Collect more or longer episodes, or lower --window or --stack."
        )
    if short := int((data.steps[episodes] < window).sum()):
        log.info("%d of %d training episodes are shorter than a window of %d steps.", short, len(episodes), window)
    batch_size = min(recipe.batch_size, windows)
    if ranks.are_several() and batch_size < dist.get_world_size():
        raise InputError(f"{dist.get_world_size()} processes cannot share {batch_size} windows. Raise --batch-size.")
    if recipe.epochs:
        steps = ceil(recipe.epochs * windows / batch_size)
    else:
        distinct = len(np.unique(data.observation_ids[data.state_rows(episodes)]))
        most = MOST_STEPS_WITH_LOOKS if recipe.looks else MOST_STEPS
        steps = recipe.steps or min(max(round(distinct // OBSERVATIONS_A_STEP, -2), FEWEST_STEPS), most)
    return replace(recipe, window=window, batch_size=batch_size, steps=steps)


def fit_recipe(recipe: Recipe, config: TrainConfig, data: Trajectories, training: Index) -> Recipe:
    return _fit_batches(fit_model(recipe, config, data.buffers[0].info.actions), config, data, training)


def _action_scale(data: Trajectories, rows: Index, init: Run | None) -> ActionScale | None:
    """An earlier run's weights were learned under its scale, which therefore stays unless the units have changed."""
    info = data.buffers[0].info
    if data.actions is None or info.actions.kind != "continuous":
        return None
    own, earlier = ActionScale.of(data.actions[rows]), init and init.record
    if not earlier or earlier.actions != info.actions or earlier.recipe.action_mode == "ignored":
        return own
    inherited = earlier.action_scale or ActionScale.identity(info.actions.size)
    same_env = info.env and earlier.env and (earlier.env.id, earlier.env.kwargs) == (info.env.id, info.env.kwargs)
    return inherited if (same_env and earlier.action_scale) or inherited.suits(own) else own


def new_record(
    preset: str, recipe: Recipe, data: Trajectories, sources: list[DataSource], ancestor: Run | None
) -> RunRecord:
    info, rows = data.buffers[0].info, data.window_starts(split_episodes(data.buffers, sources)[0], 1)
    versions = {library: version(library) for library in ("cswm-rl", "torch", "numpy")}
    return RunRecord(
        FORMAT_VERSION,
        preset,
        recipe,
        data.observation,
        info.actions,
        info.env,
        sources,
        versions,
        action_scale=_action_scale(data, rows, ancestor),
        reward_scale=RewardScale.of(data.by_row("rewards")[rows], bool(data.by_row("terminated")[rows].any())),
        real_steps=(ancestor.real_steps if ancestor else {}) | steps_in(data.buffers),
        part_sources=source_fingerprints(recipe.parts.values()),
        screen_size=info.screen_size,
    )


def plan_run(config: TrainConfig, preset: str, recipe: Recipe, data: Trajectories, out: Path) -> RunRecord:
    init = Run(config.init) if config.init else None
    sources = hold_out(data, recipe.holdout, init.seen if init else Seen(), out)
    recipe = fit_recipe(recipe, config, data, split_episodes(data.buffers, sources)[0])
    record = new_record(preset, recipe, data, sources, init)
    return replace(record, init=config.init and config.init.resolve())
