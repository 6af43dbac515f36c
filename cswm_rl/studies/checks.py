"""What a job would refuse, as far as that shows before any data is collected."""

from contextlib import closing

from cswm_data.collection.collect import describe
from cswm_data.collection.config import CollectConfig
from cswm_data.collection.plan import plan_collection
from cswm_data.collection.rollout import Player
from cswm_data.episode import BufferInfo
from cswm_envs.errors import InputError
from cswm_rl.agents.algorithms import ON_SLOTS, require_fitting
from cswm_rl.agents.config import AgentConfig
from cswm_rl.agents.settings import with_settings
from cswm_rl.runs.recipe import Recipe
from cswm_rl.runs.record import RunRecord
from cswm_rl.runs.run import Run
from cswm_rl.training.choosing import preset_name
from cswm_rl.training.config import TrainConfig
from cswm_rl.training.initial_weights import with_shape_of
from cswm_rl.training.new_run import fit_model
from cswm_rl.training.presets import recipe_for, with_options

LONG_EPISODE = 1000


def collected_info(config: CollectConfig) -> BufferInfo:
    player = Player(plan_collection(config))
    with closing(player.env):
        return describe(config, player)


def check_training(config: TrainConfig, info: BufferInfo) -> Recipe:
    recipe = recipe_for(preset_name(config), config, info, LONG_EPISODE)
    recipe = with_shape_of(Run(config.init).record, recipe) if config.init else recipe
    recipe = fit_model(with_options(recipe, config), config, info.actions)
    RunRecord(0, "default", recipe, info.small_observation, info.actions, info.env, [], {}).model_spec  # noqa: B018
    return recipe


def check_agent(config: AgentConfig, info: BufferInfo) -> None:
    if not info.env or info.actions.kind == "none":
        raise InputError("The study's data comes from no env with actions, so it can have no agent. Remove [agent].")
    if config.algo:
        require_fitting(config.algo, info.actions)
        with_settings(ON_SLOTS[config.algo], config)
