"""A finished agent: its file, its returns on fresh seeds, and a film of its play."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import set_random_seed

from cswm_data.files import replacing
from cswm_rl.evaluation.fresh_play import FRESH_SEED
from cswm_rl.sb3.envs import make_env, single_env
from cswm_rl.training.run_folder import read_record
from cswm_rl.training.slot_pictures import as_rgb

AGENT, FILM = "agent.zip", "play.gif"
FILM_FRAMES, FRAME_MILLISECONDS, FILM_SIDE = 600, 50, 200

Actor = Callable[[NDArray[np.uint8]], Any]


def _returns(act: Actor, run: Path, episodes: int, seed: int, sticky: float | None, workers: int) -> list[float]:
    """Each env plays one episode, so that short episodes are not counted more often than long ones."""
    with closing(make_env(run, episodes, FRESH_SEED + seed, sticky=sticky, workers=workers)) as envs:
        observations: Any = envs.reset()
        returns: dict[int, float] = {}
        while len(returns) < episodes:
            observations, _, _, infos = envs.step(act(observations))
            returns = {
                env: float(info["episode"]["r"]) for env, info in enumerate(infos) if "episode" in info
            } | returns
    return [returns[env] for env in range(episodes)]


def _film(act: Actor, run: Path, seed: int, sticky: float | None, path: Path) -> None:
    """Atari's own screen, and elsewhere the newest frame that the agent saw."""
    record, pictures = read_record(run), list[Image.Image]()
    with single_env(run, sticky) as env:
        observation, _ = env.reset(seed=FRESH_SEED + seed)
        while len(pictures) < FILM_FRAMES:
            frame = as_rgb(observation[record.newest_frame])
            picture = Image.fromarray(np.asarray(env.render() if record.env and record.env.atari else frame))
            zoom = max(1, FILM_SIDE // max(picture.size))
            picture = picture.resize((zoom * picture.width, zoom * picture.height), Image.Resampling.NEAREST)
            pictures.append(picture.quantize(method=Image.Quantize.FASTOCTREE))
            observation, _, terminated, truncated, _ = env.step(act(observation[None])[0])
            if terminated or truncated:
                break
    with replacing(path) as temporary:
        pictures[0].save(
            temporary, "GIF", save_all=True, append_images=pictures[1:], duration=FRAME_MILLISECONDS, loop=0
        )


def save_and_score(
    agent: BaseAlgorithm, run: Path, out: Path, episodes: int, seed: int, sticky: float | None, workers: int
) -> dict[str, Any]:
    """Actions are drawn as ``agent.predict`` draws them by default. Random play meets the same seeds."""
    with replacing(out / AGENT) as temporary:
        agent.save(temporary)
    set_random_seed(seed)
    agent.action_space.seed(seed)

    def act(observations: NDArray[np.uint8]) -> Any:
        return agent.predict(observations)[0]

    def guess(observations: NDArray[np.uint8]) -> Any:
        return np.array([agent.action_space.sample() for _ in observations])

    returns, random_returns = (_returns(actor, run, episodes, seed, sticky, workers) for actor in (act, guess))
    _film(act, run, seed, sticky, out / FILM)
    return {
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "returns": returns,
        "random_return_mean": float(np.mean(random_returns)),
    }
