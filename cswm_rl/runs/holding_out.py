"""Which of a run's episodes train it, and which may score it."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cswm_data.buffer import Buffer
from cswm_envs.errors import InputError
from cswm_rl.data.split import held_out_episodes
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.runs.record import DataSource
from cswm_rl.runs.seen import Seen

log = logging.getLogger(__name__)


def hold_out(data: Trajectories, share: float, ancestors: Seen, run: Path) -> list[DataSource]:
    """Holds out no episode that an ancestor saw, and none that overlaps a training episode."""
    buffers, old = data.buffers, ancestors.has_episodes(data)
    firsts = np.cumsum([0, *map(len, buffers)])
    lengths = [np.diff(buffer.step_offsets) for buffer in buffers]
    if len({buffer.digest for buffer in buffers}) < len(buffers):
        raise InputError("Two of the buffers in --data hold the same episodes. Collect each with its own seed.")
    if share and not any(held_out_episodes(steps, share) for steps in lengths):
        raise InputError(f"{buffers[0].path} has too few episodes to hold one out. Collect more. Or use --holdout 0.")
    held = np.zeros(len(old), bool)
    for first, steps in zip(firsts, lengths, strict=False):
        held[first + np.array(held_out_episodes(steps, share, old[first : first + len(steps)]), int)] = True
    with_twins = held | Seen.of(data, np.flatnonzero(held)).has_episodes(data) & ~old
    if data.steps[with_twins].sum() <= max(0.5, (1 + share) / 2) * data.steps.sum():
        held = with_twins
    while (leaking := held & Seen.of(data, np.flatnonzero(~held)).has_episodes(data)).any():
        held &= ~leaking
    if share and not held.any():
        log.warning("No episode is held out, since each overlaps one that is, or was, trained on.")
    return [
        DataSource.of(buffer, run, np.flatnonzero(held[first : first + len(buffer)]).tolist())
        for first, buffer in zip(firsts, buffers, strict=False)
    ]


def split_episodes(buffers: Sequence[Buffer], sources: Sequence[DataSource]) -> tuple[Index, Index]:
    """The training episodes and the held-out ones, numbered across the buffers."""
    held = np.concatenate(
        [np.isin(np.arange(len(buffer)), source.held_out) for buffer, source in zip(buffers, sources, strict=True)]
    )
    return np.flatnonzero(~held), np.flatnonzero(held)


def scorable(data: Trajectories, episodes: Index, seen: Seen) -> Index:
    """Those of the episodes that are new. Of one that several buffers hold, one version is taken."""
    episodes = episodes[~seen.has_episodes(data)[episodes]]
    if len(data.buffers) == 1:
        return episodes
    owners, kept = np.repeat(np.arange(len(data.buffers)), list(map(len, data.buffers))), episodes[:0]
    parts = [episodes[owners[episodes] == owner] for owner in range(len(data.buffers))]
    for part in sorted(parts, key=lambda part: -data.steps[part].sum()):
        kept = np.union1d(kept, part[~Seen.of(data, kept).has_episodes(data)[part]])
    return kept
