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
from cswm_rl import ranks
from cswm_rl.data.split import held_out_episodes
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.training.config import TrainConfig
from cswm_rl.training.presets import OBJECTIVE_SETTINGS, Recipe, preset_name
from cswm_rl.training.run_folder import FORMAT_VERSION, DataSource, RunRecord
from cswm_rl.training.sources import split_episodes

log = logging.getLogger(__name__)

OBSERVATIONS_A_STEP, FEWEST_STEPS, MOST_STEPS = 13, 3000, 8000
MOST_STEPS_WITH_LOOKS = 6000  # Those steps take half as long again.


def _hold_out(data: Trajectories, share: float, out: Path) -> list[DataSource]:
    sources = [
        DataSource.of(buffer, out, held_out_episodes(np.diff(buffer.step_offsets), share)) for buffer in data.buffers
    ]
    if len({source.digest for source in sources}) < len(sources):
        raise InputError("Two of the buffers in --data hold the same episodes. Collect each with its own --seed.")
    if share and not any(source.held_out for source in sources):
        raise InputError(
            f"{data.buffers[0].path} has too few episodes to hold one out. Collect more, or use --holdout 0."
        )
    return sources


def _fit_model(recipe: Recipe, config: TrainConfig, actions: ActionSpec) -> Recipe:
    if actions.kind == "none":
        recipe = replace(recipe, action_mode="ignored")
    if recipe.action_mode == "factored" and actions.size % recipe.num_objects:
        raise InputError(
            f"{actions} cannot be factored over {recipe.num_objects} slots. Change --num-objects or --action-mode."
        )
    if recipe.objective != "rollout" and (max(recipe.memory, recipe.outcomes) > 1 or recipe.looks):
        raise InputError(
            f"The {recipe.objective} objective cannot train --memory, --outcomes or --looks. Use --objective rollout."
        )
    if recipe.transition != "none" and OBJECTIVE_SETTINGS.get(recipe.objective, {}).get("transition"):
        raise InputError(f"The {recipe.objective} objective trains no transition. Leave --transition out.")
    if recipe.objective == "simclr" and not recipe.augment:
        raise InputError("The two views of simclr would be equal. Give --augment one or more kinds, or leave it out.")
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


def plan_run(config: TrainConfig, recipe: Recipe, data: Trajectories, out: Path) -> RunRecord:
    info = data.buffers[0].info
    sources = _hold_out(data, recipe.holdout, out)
    training, _ = split_episodes(data.buffers, sources)
    recipe = _fit_batches(_fit_model(recipe, config, info.actions), config, data, training)
    versions = {library: version(library) for library in ("cswm-rl", "torch", "numpy")}
    return RunRecord(
        FORMAT_VERSION,
        preset_name(config),
        recipe,
        info.observation,
        info.actions,
        info.env,
        sources,
        versions,
        init=config.init and config.init.resolve(),
    )
