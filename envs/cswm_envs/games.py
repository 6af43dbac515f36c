"""All that is known about particular Atari games. Any other game has the defaults."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Game:
    crop: tuple[int, int, int, int] | None = None
    """The paper's."""
    frame_skip: int = 4
    flicker: Literal["never", "alternate", "unknown"] = "unknown"
    """An odd skip shows both of two frames that alternate."""
    paper_warmup: int = 50
    restores_whole: bool = False
    """A snapshot leaves out the video chip's current frame, so a reset must follow a restore. A game that always
    finishes its frames can do without, which saves a fifth of the paper protocol's time."""
    ram: dict[str, int] = field(default_factory=dict)
    """Addresses of coordinates, from Anand et al. (2019), "Unsupervised State Representation Learning in Atari"."""
    zero_out_of_play: str | None = None
    """The coordinate that is zero in frames that probes leave out."""
    has_rare_stage: bool = False
    """Few random games reach a stage that carries most of a coordinate's variance."""

    def is_steady(self, frame_skip: int) -> bool:
        return frame_skip == 1 or self.flicker == "never" or (self.flicker == "alternate" and frame_skip % 2 == 1)


GAMES = {
    "pong": Game(
        crop=(35, 190, 0, 160),
        flicker="never",
        paper_warmup=58,
        restores_whole=True,
        ram={"player_y": 51, "enemy_y": 50, "ball_x": 49, "ball_y": 54},
        zero_out_of_play="ball_y",
    ),
    "space_invaders": Game(
        crop=(30, 200, 0, 160),
        frame_skip=3,
        flicker="alternate",
        restores_whole=True,
        ram={"player_x": 28, "enemies_x": 26, "enemies_y": 24, "missiles_y": 9},
        has_rare_stage=True,
    ),
}
DEMO_GAME = "Pong"


def game_facts(name: str) -> Game:
    return GAMES.get(name, Game())
