"""A finished agent: its file, its returns on fresh seeds, and a film of its play."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from cswm_data.files import replacing
from cswm_rl.evaluation.fresh_play import FRESH_SEED
from cswm_rl.runs.slot_pictures import as_rgb
from cswm_rl.runs.view import View
from cswm_rl.runs.world import World
from cswm_rl.sb3.envs import make_env, seed_apart
from cswm_rl.sb3.loading import AGENT

FILM = "play.gif"
FILM_FRAMES, FRAME_MILLISECONDS, FILM_SIDE = 600, 50, 200


class _RandomPlay:
    def __init__(self, space: Any) -> None:
        self._space = space

    def predict(self, observations: Any, **_: Any) -> tuple[Any, None]:
        return np.array([self._space.sample() for _ in observations]), None


def _returns(player: Any, envs: VecEnv, seed: int) -> list[float]:
    """Each env plays one episode, so that short episodes are not counted more often than long ones."""
    seed_apart(envs, FRESH_SEED + seed)
    returns, _ = evaluate_policy(player, envs, envs.num_envs, deterministic=False, return_episode_rewards=True)
    return list(map(float, np.ravel(returns)))


def score(agent: BaseAlgorithm, world: World, episodes: int, seed: int, workers: int) -> dict[str, Any]:
    """Actions are drawn as ``agent.predict`` draws them by default. Random play meets the same seeds."""
    set_random_seed(seed)
    agent.action_space.seed(seed)
    with closing(make_env(world, episodes, workers=workers)) as envs:
        returns, random_returns = (_returns(player, envs, seed) for player in (agent, _RandomPlay(agent.action_space)))
    return {
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "returns": returns,
        "random_return_mean": float(np.mean(random_returns)),
    }


def _film(agent: BaseAlgorithm, world: World, seed: int, path: Path) -> None:
    """Atari's own screen, and elsewhere the newest frame that the agent saw."""
    newest, pictures = View.of(world.env, world.observation, world.stack).newest_frame, list[Image.Image]()
    with world.maker()() as env:
        observation, _ = env.reset(seed=FRESH_SEED + seed)
        while len(pictures) < FILM_FRAMES:
            picture = Image.fromarray(
                np.asarray(env.render() if world.env.atari else as_rgb(observation[newest], world.observation.palette))
            )
            zoom = max(1, FILM_SIDE // max(picture.size))
            picture = picture.resize((zoom * picture.width, zoom * picture.height), Image.Resampling.NEAREST)
            pictures.append(picture.quantize(method=Image.Quantize.FASTOCTREE))
            observation, _, terminated, truncated, _ = env.step(agent.predict(observation[None])[0][0])
            if terminated or truncated:
                break
    with replacing(path) as temporary:
        pictures[0].save(
            temporary, "GIF", save_all=True, append_images=pictures[1:], duration=FRAME_MILLISECONDS, loop=0
        )


def save_and_score(
    agent: BaseAlgorithm, world: World, out: Path, episodes: int, seed: int, workers: int
) -> dict[str, Any]:
    with replacing(out / AGENT) as temporary:
        agent.save(temporary)
    scores = score(agent, world, episodes, seed, workers)
    _film(agent, world, seed, out / FILM)
    return scores
