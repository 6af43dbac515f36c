"""Small envs with the habits that real ones have. Importing this module registers them."""

import os
import random
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SIDE = 20
MOVES = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])


class Dot(gym.Env):
    """A square that the agent moves. The corner pixel counts the episode's steps, and the image array is reused."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self, look="hwc", control="discrete", lengths=(12, 30), fault=None, units=(0, 1), pay=(0, 1), render_mode=None
    ):
        self.units, self.pay = units, pay  # A shift and a scale each, of continuous actions and of rewards.
        self.look, self.control, self.lengths, self.fault, self.render_mode = look, control, lengths, fault, render_mode
        self.canvas = np.zeros((SIDE, SIDE, 3), np.uint8)
        picture = spaces.Box(0, 255, self.canvas.shape, np.uint8)
        self.observation_space = {
            "hwc": picture,
            "chw": spaces.Box(0, 255, (3, SIDE, SIDE), np.uint8),
            "unit": spaces.Box(0, 1, self.canvas.shape, np.float32),
            "float": spaces.Box(0, 255, self.canvas.shape, np.float64),
            "mislabelled": spaces.Box(0, 1, self.canvas.shape, np.float32),
            "rgba": spaces.Box(0, 255, (SIDE, SIDE, 4), np.uint8),
            "grey": spaces.Box(0, 255, (SIDE, SIDE), np.uint8),
            "dict": spaces.Dict(camera=picture, place=spaces.Box(0, SIDE, (2,))),
            "vector": spaces.Box(0, SIDE, (2,)),
        }[look]
        self.action_space = {
            "discrete": spaces.Discrete(4),
            "from_one": spaces.Discrete(4, start=1),
            "multi": spaces.MultiDiscrete([2, 2]),
            "continuous": spaces.Box(units[0] - units[1], units[0] + units[1], (2,), np.float64),
            "none": spaces.Discrete(1),
            "text": spaces.Text(3),
        }[control]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.integers(2, SIDE - 3, size=2)
        self.time, self.length = 0, self.np_random.integers(*self.lengths)
        return self.observe(), {}

    def step(self, action):
        if not self.action_space.contains(action):
            raise ValueError(f"{action!r} is not in {self.action_space}")
        if self.fault and self.length == self.lengths[1] - 1 and Path(self.fault).exists():
            if Path(self.fault).read_text() == "die":
                os._exit(1)
            raise RuntimeError("the simulator broke")
        if self.control == "continuous":
            move = np.rint(2 * (action - self.units[0]) / self.units[1]).astype(int)
        else:
            move = MOVES[2 * action[0] + action[1] if self.control == "multi" else action - self.action_space.start]
        self.place = np.clip(self.place + move, 1, SIDE - 3)
        self.time += 1
        return (
            self.observe(),
            self.pay[0] + self.pay[1] * float(self.place[0]) / SIDE,
            bool(self.time == self.length),
            False,
            {},
        )

    def render(self):
        self.canvas[:] = 30
        self.canvas[self.place[0] : self.place[0] + 3, self.place[1] : self.place[1] + 3] = (250, 120, 10)
        self.canvas[0, 0] = self.time
        return self.canvas

    def observe(self):
        image, place = self.render(), self.place.astype(np.float32)
        return {
            "hwc": lambda: image,
            "chw": lambda: image.transpose(2, 0, 1),
            "unit": lambda: (image / 255).astype(np.float32),
            "float": lambda: image.astype(np.float64),
            "mislabelled": lambda: image.astype(np.float32),
            "rgba": lambda: np.dstack([image, np.full((SIDE, SIDE), 255, np.uint8)]),
            "grey": lambda: image[..., 0],
            "dict": lambda: {"camera": image, "place": place},
            "vector": lambda: place,
        }[self.look]()


class Leaps(Dot):
    """With long moves and no clock, so that a few hundred updates show whether a model learns."""

    def step(self, action):
        self.place = self.place + 2 * MOVES[action]
        return super().step(action)

    def render(self):
        super().render()[0, 0] = 30
        return self.canvas


class Arcade(gym.Env):
    """A ship of two colours that the actions steer, and drops that fall past a wall, which wears away.

    ``info["boxes"]`` has the ship's box and then the drops'.
    """

    observation_space = spaces.Box(0, 255, (72, 80, 3), np.uint8)
    action_space = spaces.Discrete(3)
    LANES = (10, 40, 66)

    def __init__(self, steered=True):
        self.steered = steered

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ship, self.time = int(self.np_random.integers(5, 65)), 0
        self.drops = self.np_random.integers(10, 50, len(self.LANES))
        return self.observe()

    def step(self, action):
        action = action if self.steered else self.np_random.integers(3)
        self.ship, self.time = int(np.clip(self.ship + 4 * (action - 1), 1, 70)), self.time + 1
        self.drops = np.where(self.drops > 50, 10, self.drops + 2)
        image, info = self.observe()
        return image, float(self.ship > 40), False, self.time == 40, info

    def observe(self):
        image = np.full((72, 80, 3), (20, 20, 90), np.uint8)
        image[2:6, : 80 - self.time] = (150, 80, 0)
        image[62:65, self.ship + 3 : self.ship + 6], image[66:69, self.ship : self.ship + 9] = (
            (250, 250, 250),
            (0, 200, 0),
        )
        for x, y in zip(self.LANES, self.drops, strict=True):
            image[y : y + 4, x : x + 3] = (250, 40, 40)
        drops = [(x, y, 3, 4) for x, y in zip(self.LANES, self.drops, strict=True)]
        return image, {"boxes": np.array([(self.ship, 62, 9, 7), *drops], np.float32)}


class Corridor(gym.Env):
    """Flat-shaded walls, seen from within as the view turns."""

    observation_space = spaces.Box(0, 255, (48, 48, 3), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.angle = self.np_random.uniform(0, 6)
        return self.step(0)[0], {}

    def step(self, action):
        self.angle += 0.4 * action - 0.2
        rays = self.angle + np.linspace(-0.6, 0.6, 48)
        heights = 20 * np.maximum(np.abs(np.sin(rays)), np.abs(np.cos(rays)))
        walls = (rays / (np.pi / 2) + 0.5).astype(int) % 4
        shades = np.where(np.abs(np.arange(48) - 24)[:, None] < heights, 100 + 40 * walls, 30)
        return shades.astype(np.uint8)[..., None].repeat(3, axis=2), 0.0, False, False, {}


class Scripted(gym.Env):
    """Shows ``show(time)``, and takes any action."""

    def __init__(self, show, space, actions=None, reward=0.0, length=12):
        self.show, self.observation_space, self.reward, self.length = show, space, reward, length
        self.action_space = actions or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(0), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        return self.show(self.time), self.reward, self.time == self.length, False, {}


class Careless(Scripted):
    """Draws from the global generators, also while it is built."""

    def __init__(self):
        self.wall = np.random.randint(256)
        super().__init__(self.see, spaces.Box(0, 255, (16, 16), np.uint8))

    def see(self, time):
        image = np.full((16, 16), self.wall, np.uint8)
        image[np.random.randint(16), random.randrange(16)] ^= 128
        return image


gym.register("Dot-v0", Dot)
gym.register("Arcade-v0", Arcade)
gym.register("Corridor-v0", Corridor, max_episode_steps=30)
gym.register("Leaps-v0", Leaps)
gym.register("Careless-v0", Careless)
