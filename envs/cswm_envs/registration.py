"""The ``cswm/`` ids in Gymnasium's registry."""

import gymnasium as gym
from ale_py.registration import rom_id_to_name

from cswm_envs.own_envs import OWN_ENVS


def atari_games() -> list[str]:
    """The ROM names of ALE's single-player games."""
    return [
        spec.kwargs["game"]
        for spec in gym.registry.values()
        if spec.namespace == "ALE" and spec.version == 5 and "-ram" not in spec.name
    ]


def register_envs() -> None:
    for env_id, env in OWN_ENVS.items():
        gym.register(env_id, env.entry_point)
    for game in atari_games():
        gym.register(f"cswm/{rom_id_to_name(game)}-v0", "cswm_envs.resolve:make", kwargs={"name": game})
