"""The whole ``cswm-collect`` command, against the bare emulator and against the 2019 way of collecting."""

import tempfile
import time
from pathlib import Path

import gymnasium as gym
import h5py
import loky
import numpy as np
from PIL import Image

from benchmarks.measure import alone, command_cost, duration, header, ratio, row
from cswm_envs.atari import AtariGame
from cswm_envs.resolve import resolve

STEPS = 50_000


def bare_step(name: str, screens: bool = True, steps: int = 10_000) -> float:
    """Seconds for a random step on one core, resets included, with or without reading the RGB screen."""
    settings, spec = resolve(name)[:2]
    ale = AtariGame(settings.id).ale
    choices = ale.getMinimalActionSet()
    actions = [choices[index] for index in np.random.default_rng(0).integers(len(choices), size=steps)]
    start = time.perf_counter()
    for action in actions:
        for _ in range(spec.frame_skip):
            ale.act(action)
        if screens:
            ale.getScreenRGB()
        if ale.game_over():
            ale.reset_game()
    return (time.perf_counter() - start) / steps


def plain_paper_episodes(path: Path) -> float:
    """One process that stores every stack twice, as float64, as the 2019 layout does."""
    start = time.perf_counter()
    env = gym.make("ALE/Pong-v5", repeat_action_probability=0)
    with h5py.File(path, "w") as file:
        for episode in range(1000):
            env.reset()
            actions = (
                [env.action_space.sample() for _ in range(58)] + [0] + [env.action_space.sample() for _ in range(10)]
            )
            screens = [env.step(action)[0] for action in actions][-12:]
            small = [Image.fromarray(screen[35:190]).resize((50, 50), Image.Resampling.LANCZOS) for screen in screens]
            frames = np.stack(small).transpose(0, 3, 1, 2) / 255  # type: ignore[call-overload]
            stacks = np.concatenate([frames[1:], frames[:-1]], axis=1)
            file.create_group(str(episode)).update(obs=stacks[:-1], next_obs=stacks[1:], action=actions[-10:])
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        out, plain_out = Path(folder, "ours.h5"), Path(folder, "plain.h5")
        header(f"{STEPS:,} steps", "Command", "Bare emulator", "Share", "With no screen read", "Share", "File")
        for game in ("Pong", "SpaceInvaders", "Breakout", "MsPacman"):
            ours = command_cost("cswm-collect", "--env", game, "--steps", STEPS, "--out", out, "--overwrite").seconds
            bare = (alone(bare_step, game, screens) * STEPS / loky.cpu_count() for screens in (True, False))
            row(
                game,
                duration(ours),
                *(cell for seconds in bare for cell in (duration(seconds), f"{seconds / ours:.0%}")),
                f"{out.stat().st_size / 1e6:.0f} MB",
            )
        print()
        ours = command_cost("cswm-collect", "--env", "Pong", "--protocol", "paper", "--out", out, "--overwrite").seconds
        plain = alone(plain_paper_episodes, plain_out)
        sizes = [path.stat().st_size / 1e6 for path in (out, plain_out)]
        header("1,000 paper episodes of Pong", "Ours", "The 2019 way", "Ratio")
        row("time", duration(ours), duration(plain), ratio(plain, ours))
        row("file", f"{sizes[0]:.1f} MB", f"{sizes[1]:.0f} MB", ratio(sizes[1], sizes[0]))
