"""The ``cswm/`` ids in Gymnasium's registry."""

from typing import NamedTuple

import gymnasium as gym
from ale_py.registration import rom_id_to_name

from cswm_envs.spec import StackSpec


class OwnEnv(NamedTuple):
    entry_point: str
    state_keys: tuple[str, ...]
    default_episodes: int
    paper_stack: StackSpec


OWN_ENVS = {
    "cswm/MovingMNIST-v0": OwnEnv("cswm_envs.moving_mnist:MovingMNIST", ("positions", "labels"), 6000, StackSpec(1)),
    "cswm/Shapes-v0": OwnEnv("cswm_envs.shapes:Shapes", ("positions",), 1000, StackSpec(1)),
    "cswm/Blocks-v0": OwnEnv("cswm_envs.blocks:Blocks", ("positions",), 1000, StackSpec(1)),
    "cswm/ThreeBody-v0": OwnEnv("cswm_envs.three_body:ThreeBody", ("positions",), 5000, StackSpec(2, "oldest_first")),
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
