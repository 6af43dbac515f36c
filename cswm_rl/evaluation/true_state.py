"""Object coordinates from the true state that a buffer stores. They are for scoring only."""

import numpy as np
from numpy.typing import NDArray

from cswm_data.buffer import Buffer
from cswm_envs.games import game_facts
from cswm_envs.own_envs import shows_digits


def object_coordinates(buffer: Buffer) -> dict[str, NDArray[np.float64]]:
    """One value a frame for each known coordinate, with NaN where a frame is left out."""
    env = buffer.info.env
    if env and env.atari and (facts := game_facts(env.id)).ram:
        ram = buffer.column("state/ram")
        coordinates = {name: ram[:, address].astype(np.float64) for name, address in facts.ram.items()}
        if facts.zero_out_of_play:
            out_of_play = coordinates[facts.zero_out_of_play] == 0
            for values in coordinates.values():
                values[out_of_play] = np.nan
        return coordinates
    if "state/positions" in buffer.column_names:
        positions = buffer.column("state/positions").astype(np.float64)
        if shows_digits(env):
            positions.sort(axis=1)  # Nothing in an image says which digit was drawn first.
        return {
            f"object_{number}_{axis}": positions[:, number, index]
            for number in range(positions.shape[1])
            for index, axis in enumerate("xy")
        }
    return {}
