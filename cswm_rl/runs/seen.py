"""What a model has seen, through all its ancestors, and how many real steps that took. It goes by content alone.

An episode counts as trained on if it and a training episode are parts of one: their frames and actions agree from
where one of them begins to where one of them ends. Episodes that only share an opening, or meet by chance, differ.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from cswm_data.buffer import Buffer, frame_ids
from cswm_data.episode import STEPS_BEHIND, StepCounts
from cswm_envs.errors import InputError
from cswm_envs.own_envs import shows_digits
from cswm_rl.data.hashing import Ids, odd_weights
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.runs.record import SEEN, RunRecord
from cswm_rl.runs.tensor_files import read_tensors, write_tensors

STRETCH = 5  # Steps. Runs store identities of this length, so it must not change.
TELLING_STEPS = 10  # Two episodes hardly ever share this many first actions by chance.
UNKNOWN_DATA, TEST_DIGITS = 1, 2
REAL_STEPS = "cswm_real_steps"
"""The attribute in which a saved agent keeps the counts behind it."""


def _no_ids() -> Ids:
    return np.zeros(0, np.uint64)


@dataclass(frozen=True)
class Seen:
    """Sets of identities."""

    frames: Ids = field(default_factory=_no_ids)
    observations: Ids = field(default_factory=_no_ids)
    stretches: Ids = field(default_factory=_no_ids)
    beginnings: Ids = field(default_factory=_no_ids)
    """The stretches that occur only at the start of an episode."""
    endings: Ids = field(default_factory=_no_ids)
    histories: Ids = field(default_factory=_no_ids)
    """What runs of format version 1 stored in place of the last three."""
    marks: Ids = field(default_factory=_no_ids)
    """``UNKNOWN_DATA`` if another program trained an ancestor, and ``TEST_DIGITS`` for videos of MNIST's test set."""

    @classmethod
    def of(cls, data: Trajectories, episodes: Index) -> "Seen":
        rows, stretches = data.frame_rows(episodes), data.stretch_ids(STRETCH)
        ids, first, last = stretches[rows], data.times[rows] == STRETCH, np.isin(rows, data.last_row)
        envs = (buffer.info.env for buffer in data.buffers)
        test_digits = any(env and shows_digits(env) and env.kwargs.get("split") == "test" for env in envs)
        return cls(
            np.unique(data.frame_ids[rows]),
            np.unique(data.observation_ids[data.state_rows(episodes)]),
            np.unique(ids),
            np.setdiff1d(ids[first], ids[~first]),
            np.setdiff1d(ids[last], ids[~last]),
            marks=np.array([TEST_DIGITS] * test_digits, np.uint64),
        )

    @classmethod
    def unknown(cls) -> "Seen":
        return cls(marks=np.array([UNKNOWN_DATA], np.uint64))

    @classmethod
    def read(cls, run: Path, record: RunRecord) -> "Seen":
        stored = cls(**{name: ids.numpy().view(np.uint64) for name, ids in read_tensors(run / SEEN).items()})
        if record.format_version == 1 and record.recipe.stack == 1:  # The identity of a stack of one is a multiple.
            inverse = pow(int(odd_weights(1)[0]), -1, 2**64)
            stored = replace(stored, frames=np.union1d(stored.frames, stored.observations * np.uint64(inverse)))
        return stored | cls.unknown() if record.imported else stored

    def write(self, run: Path) -> None:
        write_tensors(run / SEEN, {name: torch.from_numpy(ids.view(np.int64)) for name, ids in vars(self).items()})

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(*(np.union1d(getattr(self, each.name), getattr(other, each.name)) for each in fields(self)))

    @property
    def is_complete(self) -> bool:
        return UNKNOWN_DATA not in self.marks

    def require_new_test_digits(self, run: object) -> None:
        if TEST_DIGITS in self.marks:
            raise InputError(f"{run} learned from videos of MNIST's test digits, so those cannot score it.")

    def has_frames(self, frames: NDArray[np.uint8]) -> NDArray[np.bool_]:
        return np.isin(frame_ids(frames), self.frames)

    def has_episodes(self, data: Trajectories) -> NDArray[np.bool_]:
        found = self._has_histories(data)
        if len(self.stretches):
            # An ancestor may have seen the same frames as a video, with no actions.
            for with_actions in {False, data.actions is not None}:
                found[data.episode_of_row[self._overlaps(data, data.stretch_ids(STRETCH, with_actions))]] = True
        return found

    def _overlaps(self, data: Trajectories, ids: Ids) -> NDArray[np.bool_]:
        """The rows that close a run of seen stretches, which leads from some beginning to some ending."""
        rows, times, known = np.arange(len(ids)), data.times, np.isin(ids, self.stretches)
        opens = known & ((times <= STRETCH) | np.isin(ids, self.beginnings))
        closes = known & (np.isin(rows, data.last_row) | np.isin(ids, self.endings))
        opened, broken = (np.maximum.accumulate(np.where(where, rows, -1)) for where in (opens, ~known))
        return np.asarray(closes & (opened > broken))

    def _has_histories(self, data: Trajectories) -> NDArray[np.bool_]:
        """These do not show where a training episode was cut, so a long shared opening must do."""
        if not len(self.histories):
            return np.zeros(len(data.steps), bool)
        telling = np.maximum(TELLING_STEPS, data.steps // 2 * (data.actions is None))
        return np.isin(data.history_ids()[np.minimum(data.first_row + telling, data.last_row)], self.histories)


def steps_in(buffers: Iterable[Buffer]) -> StepCounts:
    """With the steps that were played and not recorded, and those behind any agent that played."""
    counts: StepCounts = {}
    for buffer in buffers:
        info = buffer.info
        unrecorded = len(buffer) * (info.origin.get("warmup", 0) + info.lead_frames)
        counts |= info.origin.get(STEPS_BEHIND, {}) | {buffer.digest: buffer.transitions + unrecorded}
    return counts


def total_steps(counts: StepCounts) -> int | None:
    known = [count for count in counts.values() if count is not None]
    return sum(known) if len(known) == len(counts) else None
