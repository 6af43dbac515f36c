"""The ``collect`` verb."""

import logging
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import loky
from tqdm import tqdm

from cswm_data.buffer import Buffer, is_foreign_hdf5
from cswm_data.collection.config import CollectConfig
from cswm_data.collection.pieces import has_pieces, prepare_pieces, remove_pieces
from cswm_data.collection.plan import Plan, plan_collection
from cswm_data.collection.rollout import Player, Policy
from cswm_data.collection.workers import play_plan
from cswm_data.episode import STEPS_BEHIND, BufferInfo, Episode, StepCounts
from cswm_data.output import FileOutput, note_fresh_start, require_resume_or_overwrite, workspace_of
from cswm_data.schema import checked, differences
from cswm_data.writer import write_buffer
from cswm_envs.errors import InputError
from cswm_envs.own_envs import OWN_ENVS

log = logging.getLogger(__name__)

WORKERS_A_PACKER = 3  # One thread compresses what about this many play.
LIBRARIES = ("cswm-rl", "gymnasium", "ale-py", "numpy", "pillow", "h5py")


def describe(config: CollectConfig, player: Player, steps_behind: StepCounts | None = None) -> BufferInfo:
    plan, env = player.plan, player.env.unwrapped
    origin = {
        "name": config.env,
        "seed": plan.seed,
        "protocol": config.protocol,
        "warmup": plan.warmup,
        "policy": plan.policy,
        "observation_space": str(env.observation_space),
        "action_space": str(env.action_space),
        "versions": {library: version(library) for library in LIBRARIES},
    } | ({STEPS_BEHIND: steps_behind} if steps_behind else {})
    stack = OWN_ENVS[plan.env.id].paper_stack if plan.env.id in OWN_ENVS else None
    actions, sizes = player.actions, (plan.screen_size, plan.small_size)
    return BufferInfo(plan.observation, actions.spec, plan.env, plan.lead_frames, origin, stack, actions.bounds, *sizes)


def _is_finished(out: Path, plan: Plan, info: BufferInfo) -> bool:
    buffer = Buffer(out)
    same_size = len(buffer) == plan.episodes or buffer.transitions == plan.steps
    return same_size and not differences(buffer.info, info)


def _with_progress(episodes: Iterable[Episode], plan: Plan) -> Generator[Episode, None, None]:
    unit = "step" if plan.steps else "episode"
    with tqdm(total=plan.steps or plan.episodes, desc="Collecting", unit=unit, mininterval=0.5) as bar:
        for episode in episodes:
            bar.update(len(episode) if plan.steps else 1)
            yield episode


def collect(
    config: CollectConfig,
    policy: Policy | None = None,
    policy_name: str = "custom",
    steps_behind: StepCounts | None = None,
) -> Path:
    """Collects a buffer and returns its path. ``policy``, which took ``steps_behind`` to learn, acts in it."""
    config = checked(config)
    require_resume_or_overwrite(config.resume, config.overwrite)
    if config.policy != "random" and not policy:
        raise InputError("This function plays no saved agent. Call cswm_rl.collect.")
    plan = replace(plan_collection(config), policy=policy_name if policy else "random")
    out = config.out or Path("data", f"{plan.name}.h5")
    pieces = workspace_of(out)
    resuming = config.resume and has_pieces(pieces)
    player = Player(plan, policy)
    with closing(player.env):
        info = describe(config, player, steps_behind)
        if config.resume and not resuming and out.is_file() and _is_finished(out, plan, info):
            log.info("%s is already complete.", out)
            return out
        output = FileOutput(out, config.overwrite or resuming, [Path(config.policy)], is_foreign_hdf5)
        if config.resume and not resuming:
            note_fresh_start(out)
        log.info("%s is %s: %s, %s.", config.env, plan.env, plan.observation, info.actions)
        workers = min(config.workers or loky.cpu_count(), plan.episodes or plan.steps or 1)
        with output.locked():
            prepare_pieces(pieces, plan, config.resume, config.overwrite)
            with (
                closing(play_plan(player, pieces, workers)) as episodes,
                # The workers start with the first episode, before there is a bar's thread or an open file to inherit.
                closing(_with_progress(chain([next(episodes)], episodes), plan)) as counted,
                ThreadPoolExecutor(1 + workers // WORKERS_A_PACKER) as threads,
            ):
                write_buffer(out, info, counted, output.temporary, threads if workers >= WORKERS_A_PACKER else None)
            remove_pieces(pieces)
    log.info("Wrote %s (%.1f MB).", out, out.stat().st_size / 1e6)
    return out
