"""Wrappers that apply an observation spec and a stack spec."""

from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np

from cswm_envs.resize import FrameMaker, Pixels
from cswm_envs.spec import ObservationSpec, StackSpec


class FrameSkip(gym.Wrapper[Any, Any, Any, Any]):
    """Repeats each action and sums the rewards, stopping where the episode ends."""

    def __init__(self, env: gym.Env[Any, Any], frames: int) -> None:
        super().__init__(env)
        self._frames = frames

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self._frames):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class Frames(gym.ObservationWrapper[Pixels, Any, Pixels]):
    """Turns screens into the frames that a buffer stores."""

    def __init__(self, env: gym.Env[Pixels, Any], spec: ObservationSpec) -> None:
        super().__init__(env)
        self._make_frame = FrameMaker(env.observation_space.shape or (), spec)
        self.observation_space = gym.spaces.Box(0, 255, spec.frame_shape, np.uint8)

    def observation(self, observation: Pixels) -> Pixels:
        return self._make_frame(observation)


class Stacked(gym.ObservationWrapper[Pixels, Any, Pixels]):
    """Joins the latest frames along the channel axis. An episode's first frame stands in for earlier ones."""

    def __init__(self, env: gym.Env[Pixels, Any], stack: StackSpec) -> None:
        super().__init__(env)
        channels, height, width = env.observation_space.shape or ()
        self.observation_space = gym.spaces.Box(0, 255, (channels * stack.depth, height, width), np.uint8)
        self._lags = stack.lags
        self._latest: deque[Pixels] = deque(maxlen=stack.depth)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Pixels, dict[str, Any]]:
        self._latest.clear()
        return super().reset(seed=seed, options=options)

    def observation(self, observation: Pixels) -> Pixels:
        self._latest.appendleft(observation)
        return np.concatenate([self._latest[min(lag, len(self._latest) - 1)] for lag in self._lags])
