import pytest
import torch
from torch.nn import functional as F

from cswm_envs.spec import StackSpec
from cswm_rl.sb3.readouts.lane import Lane

SIDE = 40


def scene(player, missile, order):
    """A green player on the bottom row, a green post that never moves, and a white missile that has just appeared."""
    older = torch.zeros(3, SIDE, SIDE, dtype=torch.uint8)
    older[1, -2:, 0] = 200
    newer = older.clone()
    newer[1, -1, player], newer[:, 10, missile] = 200, 200
    return torch.cat([older, newer] if order == "oldest_first" else [newer, older])


@pytest.mark.parametrize("order", ["oldest_first", "newest_first"])
@pytest.mark.parametrize("sideways", [True, False])
def test_a_lane_shows_what_is_in_line_with_the_player_wherever_that_is(order, sideways):
    def seen(players, missiles):
        scenes = torch.stack([scene(*pair, order) for pair in zip(players, missiles, strict=True)])
        return scenes if sideways else scenes.mT

    generator = torch.Generator().manual_seed(0)
    actions, missiles = torch.randint(2, (60,), generator=generator), torch.randint(SIDE, (60,), generator=generator)
    play = seen(20 + (2 * actions - 1).cumsum(dim=0), missiles)[:, None]
    lane = Lane((6, SIDE, SIDE), StackSpec(2, order))
    assert lane.fit(play, F.one_hot(actions).float()[:, None]) and lane.moves_sideways == sideways
    near, shifted, other_side, far, further = lane(seen([8, 33, 8, 8, 8], [10, 35, 6, 20, 30]))
    torch.testing.assert_close(near, shifted)
    torch.testing.assert_close(far, further)
    assert (near - other_side).abs().max() > 1 and (near - far).abs().max() > 1
