"""The ``collect`` verb, which may be given a saved agent."""

from pathlib import Path

from cswm_data.collection import collect as collection
from cswm_data.collection.config import CollectConfig
from cswm_data.collection.rollout import Policy
from cswm_data.schema import checked
from cswm_envs.errors import InputError

EXPLORE = 0.05


def collect(config: CollectConfig, policy: Policy | None = None) -> Path:
    """Collects a buffer and returns its path. ``policy`` takes the place of random actions."""
    config = checked(config)
    if policy and (config.policy != "random" or config.explore is not None):
        raise InputError("A policy was passed, so the options must name no saved agent and no explore. Remove one.")
    if policy or config.policy == "random":
        return collection.collect(config, policy)
    from cswm_rl.agents.saved_policy import SavedPolicy  # Random play should not wait for torch.

    saved = SavedPolicy(Path(config.policy), EXPLORE if config.explore is None else config.explore)
    return collection.collect(saved.fitted(config), saved, saved.description, saved.steps_behind)
