"""The ``cswm/`` ids in Gymnasium's registry."""

from typing import NamedTuple

import gymnasium as gym
from ale_py.registration import rom_id_to_name


class OwnEnv(NamedTuple):
    entry_point: str
    state_keys: tuple[str, ...]
    default_episodes: int


OWN_ENVS = {
    "cswm/MovingMNIST-v0": OwnEnv("cswm_envs.moving_mnist:MovingMNIST", ("positions", "labels"), 6000),
}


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
