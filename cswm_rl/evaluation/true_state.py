"""Object coordinates from the true state that a buffer stores. They are for scoring only."""

import numpy as np
from numpy.typing import NDArray

from cswm_data.buffer import Buffer

# From Anand et al. (2019), "Unsupervised State Representation Learning in Atari".
RAM_ADDRESSES = {
    "pong": {"player_y": 51, "enemy_y": 50, "ball_x": 49, "ball_y": 54},
    "space_invaders": {"player_x": 28, "enemies_x": 26, "enemies_y": 24, "missiles_y": 9},
}


def object_coordinates(buffer: Buffer) -> dict[str, NDArray[np.float64]]:
    """One value a frame for each known coordinate, with NaN where a frame is left out."""
    env = buffer.info.env
    if env and env.atari and env.id in RAM_ADDRESSES:
        ram = buffer.column("state/ram")
        coordinates = {name: ram[:, address].astype(np.float64) for name, address in RAM_ADDRESSES[env.id].items()}
        if env.id == "pong":
            out_of_play = coordinates["ball_y"] == 0
            for values in coordinates.values():
                values[out_of_play] = np.nan
        return coordinates
    if "state/positions" in buffer.column_names:
        positions = buffer.column("state/positions").astype(np.float64)
        if env and env.id == "cswm/MovingMNIST-v0":
            positions.sort(axis=1)  # Nothing in an image says which digit was drawn first.
        return {
            f"object_{number}_{axis}": positions[:, number, index]
            for number in range(positions.shape[1])
            for index, axis in enumerate("xy")
        }
    return {}
