"""The ``collect`` verb, which may be given a saved agent."""

from pathlib import Path

from cswm_data import collect as collection
from cswm_data.config import CollectConfig
from cswm_data.rollout import Policy
from cswm_data.schema import checked


def collect(config: CollectConfig, policy: Policy | None = None) -> Path:
    """Collects a buffer and returns its path. ``policy`` takes the place of the one that the options name."""
    config = checked(config)
    if policy or config.policy == "random":
        return collection.collect(config, policy)
    from cswm_rl.agents.saved_policy import SavedPolicy  # Random play should not wait for torch.

    saved = SavedPolicy(Path(config.policy), config.explore)
    return collection.collect(saved.fitted(config), saved, saved.description)
