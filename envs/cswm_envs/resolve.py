"""From the name that a person types to the settings that are stored."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym

from cswm_envs.actions import with_plain_actions
from cswm_envs.build import make_frame_env, make_registered, make_screen_env, registry_entry, with_whole_episodes
from cswm_envs.errors import InputError, blaming_env
from cswm_envs.games import Game, game_facts
from cswm_envs.levels import Extent
from cswm_envs.own_envs import OWN_ENVS
from cswm_envs.registration import atari_games
from cswm_envs.screens import ScreenReader, can_render, find_pixels
from cswm_envs.spec import LARGEST_KEPT_SIDE, EnvSettings, ObservationSpec, PixelSource, Planes

SMALL_ATARI_SIZE = (50, 50)
SMALLEST_SIDE, SMALL_SIDE = 16, 64
PROBED_STEPS = 100

_ATARI_NAME = re.compile(r"(ale_py:)?(?P<space>ale/|cswm/)?(?P<game>.+?)(noframeskip|deterministic)?(-v(?P<v>[045]))?")


class Resolved(NamedTuple):
    env: EnvSettings
    observation: ObservationSpec
    screen_size: tuple[int, int]
    small_size: tuple[int, int] | None
    """What models that read whole images shrink the frames to."""


def _letters(name: str) -> str:
    return re.sub(r"[\s_*'.-]", "", name.lower())


def full_id(name: str) -> str:
    """That of a built-in env, however its name is spelled. Other names stay as they are."""
    own_ids = {_letters(gym.spec(env_id).name): env_id for env_id in OWN_ENVS}
    return own_ids.get(_letters(name.removesuffix("-v0")), name)


def _resolve_atari(
    name: str, kwargs: dict[str, Any], chosen: dict[str, Any]
) -> tuple[EnvSettings, ObservationSpec] | None:
    parts = _ATARI_NAME.fullmatch(name.lower())
    game = {_letters(game): game for game in atari_games()}.get(_letters(parts["game"])) if parts else None
    if parts is None or game is None:
        return None
    version = None if parts["space"] == "cswm/" else parts["v"]
    facts = game_facts(game)
    frame_skip = chosen.get("frame_skip", Game.frame_skip if version == "5" else facts.frame_skip)
    spec = ObservationSpec(
        SMALL_ATARI_SIZE,
        facts.crop,
        frame_skip=frame_skip,
        max_pool=not facts.is_steady(frame_skip),
        sticky=0.25 if version in ("0", "5") else 0.0,
    )
    kwargs = {"noops": 8, "full_action_space": False} | kwargs
    return EnvSettings(game, atari=True, kwargs=kwargs, state_keys=("ram",)), replace(spec, **chosen)


def _visible(settings: EnvSettings, env: gym.Env[Any, Any], wanted: PixelSource | None) -> EnvSettings:
    """Plays until the observation shows some light. Codes that pose as pixels give way to any rendering."""
    reader, extent, env = ScreenReader(env, settings), Extent(), with_plain_actions(env)
    env.action_space.seed(0)
    with blaming_env(settings.id):
        observation, over = env.reset(seed=0)[0], False
        for _ in range(PROBED_STEPS):
            extent.see(reader.values(observation)[None])
            if extent.is_lit(reader.scale):
                break
            if over:
                observation, over = env.reset()[0], False
            else:
                observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
                over = terminated or truncated
    if extent.is_hidden(reader.scale) and can_render(env) and not (wanted or settings.planes):
        return replace(settings, pixels="render", pixel_key=None)
    extent.require_visible(reader.scale, settings.id)
    return settings


def _resolve_registered(
    asked: EnvSettings, pixels: PixelSource | None, chosen: dict[str, Any]
) -> tuple[EnvSettings, ObservationSpec]:
    name = asked.id
    if chosen.get("max_pool"):
        raise InputError(f"--max-pool is for Atari games, and {name} is not one. Leave it out.")
    entry = registry_entry(full_id(name), typed=True)
    own = OWN_ENVS.get(entry.id)
    module, colon, _ = name.rpartition(":")
    settings = with_whole_episodes(
        replace(asked, id=module + colon + entry.id, state_keys=own.state_keys if own else ()), entry
    )
    with make_registered(entry, settings.kwargs) as env:
        settings = find_pixels(settings, env, pixels)
        if not own and settings.pixels == "observation" and not settings.pixel_range:
            settings = _visible(settings, env, pixels)
    return settings, replace(ObservationSpec(SMALL_ATARI_SIZE), **chosen)


def _sized(settings: EnvSettings, spec: ObservationSpec, chosen: dict[str, Any]) -> Resolved:
    """Frames keep every pixel, since small objects need them, unless the screen is large or a size was chosen."""
    with make_screen_env(settings, spec) as env:
        height, width, channels = env.observation_space.shape or ()
    top, bottom, left, right = spec.crop or (0, height, 0, width)
    rows, columns = (max(side, SMALLEST_SIDE) for side in (bottom - top, right - left))
    small = SMALL_ATARI_SIZE if settings.atari else (min(rows, SMALL_SIDE), min(columns, SMALL_SIDE))
    layers = channels if settings.planes == "all" else 1
    size = (rows, columns) if max(rows, columns) <= LARGEST_KEPT_SIDE and layers == 1 else small
    spec = replace(replace(spec, size=size, grey=channels == layers, layers=layers), **chosen)
    return Resolved(settings, spec, (height, width), None if "size" in chosen or size == small else small)


def resolve(
    name: str,
    kwargs: dict[str, Any] | None = None,
    pixels: PixelSource | None = None,
    planes: Planes | None = None,
    pixel_range: tuple[float, float] | None = None,
    **chosen: Any,
) -> Resolved:
    """The settings for an env's name. ``chosen`` sets fields of the observation spec; None keeps a default."""
    name, kwargs = name.strip(), kwargs or {}
    chosen = {key: value for key, value in chosen.items() if value is not None}
    # A user's env may share a game's name, as in "Breakout-v0" registered anew.
    foreign = name in gym.registry and not str(gym.spec(name).entry_point).startswith(("ale_py", "cswm_envs"))
    atari = None if foreign else _resolve_atari(name, kwargs, chosen)
    if atari and (planes or pixel_range):
        raise InputError(f"--planes and --pixel-range are for unusual images, and {name} shows RGB. Leave them out.")
    asked = EnvSettings(name, kwargs=kwargs, planes=planes, pixel_range=pixel_range)
    return _sized(*atari or _resolve_registered(asked, pixels, chosen), chosen)


def make(name: str, render_mode: str | None = None, **options: Any) -> gym.Env[Any, Any]:
    """The env that ``cswm-collect --env NAME`` records; the entry point of the ``cswm/`` Atari ids."""
    env = make_frame_env(*resolve(name, **options)[:2])
    env.unwrapped.render_mode = render_mode
    return env
