"""What a run was trained on, as hashes, so that scoring can tell new data from old without the buffer."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from cswm_rl.data.hashing import Ids
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.training.run_folder import SEEN
from cswm_rl.training.tensor_files import read_tensors, write_tensors


@dataclass(frozen=True)
class Seen:
    observations: Ids
    histories: Ids

    @classmethod
    def of(cls, data: Trajectories, episodes: Index) -> "Seen":
        rows = data.state_rows(episodes)
        return cls(np.unique(data.observation_ids[rows]), np.unique(data.history_ids()[rows]))

    @classmethod
    def read(cls, folder: Path) -> "Seen":
        return cls(**{name: ids.numpy().view(np.uint64) for name, ids in read_tensors(folder / SEEN).items()})

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(np.union1d(self.observations, other.observations), np.union1d(self.histories, other.histories))

    def write(self, folder: Path) -> None:
        write_tensors(folder / SEEN, {name: torch.from_numpy(ids.view(np.int64)) for name, ids in vars(self).items()})

    def new_episodes(self, data: Trajectories) -> Index:
        """The episodes that are neither a training episode nor the beginning of one."""
        return np.flatnonzero(~np.isin(data.history_ids()[data.last_row], self.histories))
