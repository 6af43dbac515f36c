"""Recording a user's own rollouts."""

import atexit
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from cswm_data.episode import BufferInfo, Episode
from cswm_data.files import TEMPORARY, sole_writer
from cswm_data.framing import Framer, Wanted
from cswm_data.pieces import SUFFIX, piece_path, pieces_folder, prepare_pieces, read_piece, remove_pieces, write_piece
from cswm_data.writer import write_buffer
from cswm_envs.actions import PlainActions
from cswm_envs.errors import InputError
from cswm_envs.resize import Pixels
from cswm_envs.screens import ScreenReader, find_pixels
from cswm_envs.spec import EnvSettings, PixelSource


class RecordBuffer(gym.Wrapper[Any, Any, Any, Any]):
    """Stores every step in a buffer, which appears at ``close()``. The env behaves as it did unwrapped.

    >>> env = RecordBuffer(gym.make("CartPole-v1", render_mode="rgb_array"), "data/mine.h5", size=(50, 50))

    Each finished episode goes to disk at once. After a crash, ``resume=True`` keeps those and adds to them.
    ``size``, ``crop`` and ``grey`` are as in ``cswm import``, and ``pixels`` as in ``cswm-collect``.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        out: str | Path,
        *,
        size: tuple[int, int] | None = None,
        crop: tuple[int, int, int, int] | None = None,
        grey: bool | None = None,
        pixels: PixelSource | None = None,
        resume: bool = False,
        overwrite: bool = False,
    ) -> None:
        super().__init__(env)
        self._out, self._wanted = Path(out).absolute(), Wanted(size, crop, grey)
        if self._out.is_dir() or (self._out.exists() and not overwrite):
            raise InputError(f"{out} already exists. Choose another path, or replace a buffer with overwrite=True.")
        settings = find_pixels(EnvSettings(env.spec.id if env.spec else type(env.unwrapped).__name__), env, pixels)
        if settings.pixels == "render" and env.render_mode != "rgb_array":
            raise InputError(f"{settings.id} observes no image. Make it with render_mode='rgb_array'.")
        self._name, self._screen, self._plain = settings.id, ScreenReader(env, settings), PlainActions(env.action_space)
        self._folder, self._open = pieces_folder(self._out), ExitStack()
        self._resume, self._overwrite = resume, overwrite
        self._open.enter_context(sole_writer(self._folder, self._out))
        self._framer: Framer | None = None
        self._frames: list[Pixels] = []
        self._steps: list[tuple[Any, float, bool, bool]] = []
        atexit.register(self._finish)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._end_episode()
        observation, info = self.env.reset(seed=seed, options=options)
        screen = self._screen(observation)
        if not self._framer:
            framer = Framer(screen, self._wanted, self._name)
            self._info = BufferInfo(framer.spec, self._plain.spec, origin={"recorded_from": self._name})
            prepare_pieces(self._folder, self._info, self._resume, self._overwrite)
            self._framer = framer
            self._next_piece = max((int(piece.stem) + 1 for piece in self._pieces()), default=0)
        self._frames = [self._framer(screen, self._name)]
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if not (self._framer and self._frames):
            raise InputError("The episode is over, or has not begun. Call reset() first.")
        plain = self._plain.of_rows(np.array(action)[None])[0]
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._frames.append(self._framer(self._screen(observation), self._name))
        self._steps.append((plain, float(reward), terminated, truncated))
        if terminated or truncated:
            self._end_episode()
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        self._finish()
        super().close()

    def _end_episode(self) -> None:
        if self._steps:
            episode = Episode.from_steps(self._frames[: len(self._steps) + 1], self._steps, self._plain.spec)
            episode.truncated[-1] |= not episode.terminated[-1]
            write_piece(piece_path(self._folder, self._next_piece), [episode])
            self._next_piece += 1
        self._frames, self._steps = [], []

    def _pieces(self) -> list[Path]:
        """In order. A number is missing where the user has deleted a damaged piece."""
        return sorted(self._folder.glob(f"*{SUFFIX}"), key=lambda piece: int(piece.stem))

    def _finish(self) -> None:
        atexit.unregister(self._finish)
        with self._open:
            self._end_episode()
            if self._framer and self._next_piece:
                episodes = (episode for piece in self._pieces() for episode in read_piece(piece))
                write_buffer(self._out, self._info, episodes, self._folder / f"buffer{TEMPORARY}")
            if self._framer or not self._pieces():
                remove_pieces(self._folder)
            self._framer = None
