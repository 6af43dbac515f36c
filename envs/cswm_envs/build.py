"""Making an env from stored settings. Collectors and agents both come through here."""

from dataclasses import replace
from typing import Any

import gymnasium as gym
import msgspec
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import StickyAction, TimeLimit, TransformObservation

from cswm_envs.actions import with_plain_actions
from cswm_envs.atari import AtariGame
from cswm_envs.contract import Contract
from cswm_envs.errors import InputError, did_you_mean
from cswm_envs.modules import import_named_module
from cswm_envs.own_envs import OWN_ENVS
from cswm_envs.randomness import PrivateGlobals
from cswm_envs.registration import atari_games
from cswm_envs.screens import Screens
from cswm_envs.spec import EnvSettings, ObservationSpec
from cswm_envs.wrappers import Frames, FrameSkip

ENDLESS_EPISODE_STEPS = 1000


def registry_entry(env_id: str, typed: bool = False) -> EnvSpec:
    """Gymnasium's entry for ``id`` or ``module:id``. An id without a version means the newest."""
    module, _, name = env_id.rpartition(":")
    if module:
        import_named_module(module, f"the env {env_id!r}", typed)
    matches = [spec for spec in gym.registry.values() if name in (spec.id, spec.id.rpartition("-v")[0])]
    if not matches:
        known = {spec.name if spec.namespace == "cswm" else spec.id for spec in gym.registry.values()}
        raise InputError(
            f"No env is named {env_id!r}.{did_you_mean(name, known)} "
            "For an env of your own, write module:id, where importing the module registers the id."
        )
    return max(matches, key=lambda spec: spec.version or 0)


def make_registered(entry: EnvSpec, kwargs: dict[str, Any]) -> gym.Env[Any, Any]:
    """``gymnasium.make``, with the failures that a user can mend put in their terms."""
    options = dict(kwargs)
    limit = options.pop("max_episode_steps", None) or entry.max_episode_steps

    def build() -> gym.Env[Any, Any]:
        try:
            # The time limit comes later, since it would unpack a step before that was checked.
            return gym.make(entry, max_episode_steps=-1, disable_env_checker=True, **options)
        except (gym.error.Error, ImportError, TypeError) as error:
            raise InputError(f"Cannot make {entry.id}: {error}") from error

    env = build() if entry.id in OWN_ENVS else Contract(PrivateGlobals(build), entry.id)
    return TimeLimit(env, limit) if limit and limit > 0 else env


def with_whole_episodes(settings: EnvSettings, entry: EnvSpec | None) -> EnvSettings:
    """Without the cut that a buffer's episodes may have had. An env that declares no limit keeps a generous one."""
    if not entry or entry.id in OWN_ENVS or entry.max_episode_steps or settings.kwargs.get("max_episode_steps"):
        return replace(settings, max_episode_steps=None)
    return replace(settings, max_episode_steps=max(settings.max_episode_steps or 0, ENDLESS_EPISODE_STEPS))


def make_screen_env(settings: EnvSettings, spec: ObservationSpec, entry: EnvSpec | None = None) -> gym.Env[Any, Any]:
    """The env with frame skip, sticky actions and plain actions, still showing its whole screen.

    ``entry`` lets a worker process make an env that was registered only in its parent.
    """
    if settings.atari:
        if settings.id not in atari_games():
            raise InputError(f"This version of ALE has no game named {settings.id!r}.")
        try:
            return AtariGame(
                settings.id,
                spec.frame_skip,
                spec.max_pool,
                spec.sticky,
                render_mode="rgb_array",
                **settings.kwargs,
            )
        except TypeError as error:
            raise InputError(f"Cannot make {settings.id}: {error}. Check --env-kwargs.") from error
    rendering = {"render_mode": "rgb_array"} if settings.pixels == "render" else {}
    env = with_plain_actions(make_registered(entry or registry_entry(settings.id), settings.kwargs | rendering))
    if spec.sticky:
        env = StickyAction(env, spec.sticky)
    try:
        return Screens(FrameSkip(env, spec.frame_skip), settings)
    except gym.error.DependencyNotInstalled as error:
        raise InputError(f"Cannot render {settings.id}: {error}") from error


def make_frame_env(settings: EnvSettings, spec: ObservationSpec, entry: EnvSpec | None = None) -> Frames:
    """The env whose observations are, byte for byte, the frames of a buffer with these settings."""
    env = make_screen_env(settings, spec, entry)
    return Frames(TimeLimit(env, settings.max_episode_steps) if settings.max_episode_steps else env, spec)


def make_image_env(
    env: dict[str, Any], observation: dict[str, Any], render_mode: str | None = None
) -> gym.Env[Any, Any]:
    """A buffer's env from its settings as plain data, with channels last. Exported Minari data sets name this."""
    settings, spec = msgspec.convert(env, EnvSettings), msgspec.convert(observation, ObservationSpec)
    entry = None if settings.atari else registry_entry(settings.id)
    frames = make_frame_env(with_whole_episodes(settings, entry), spec, entry)
    space = gym.spaces.Box(0, 255, (*spec.size, spec.frame_shape[0]), np.uint8)
    images: gym.Env[Any, Any] = TransformObservation(frames, lambda frame: frame.transpose(1, 2, 0), space)
    return images
