"""Everything that fixes a world model's shape."""

from dataclasses import dataclass, field
from typing import Any, Literal

from cswm_envs.errors import InputError
from cswm_envs.spec import ActionSpec
from cswm_rl.models.objects.layout import POSED
from cswm_rl.models.units import ActionScale
from cswm_rl.parts.tables import PAPER_EXTRACTORS, is_users

MOST_SLOTS, MOST_WEIGHTS = 256, 500_000_000

SlotAttentionPlace = Literal["none", "maps", "slots", "features"]
ActionMode = Literal["copied", "factored", "ignored"]


@dataclass(frozen=True)
class ModelSpec:
    observation_shape: tuple[int, int, int]
    actions: ActionSpec
    encoder: str
    transition: str
    action_mode: ActionMode
    num_objects: int
    embedding_dim: int
    hidden_dim: int
    stack: int = 1
    memory: int = 1
    """States that the transition sees."""
    outcomes: int = 1
    """Next states that the transition offers, each with a probability."""
    looks: int = 0
    """Slots of appearance, which follow the keypoints and which the transition leaves as they are."""
    slot_attention: SlotAttentionPlace = "none"
    action_scale: ActionScale | None = None
    encoder_options: dict[str, Any] | None = None
    """None in what release 0.1.0 stored."""
    transition_options: dict[str, Any] = field(default_factory=dict)
    palette: str | None = None
    """Set if observations are the numbers of its colours."""
    window: tuple[int, int, int, int] | None = None
    """The top, bottom, left and right of the part of the env's screen that a frame shows, if that is known."""

    @property
    def has_objects(self) -> bool:
        return self.encoder == "objects"

    @property
    def usual_readout(self) -> str:
        return "objects" if self.has_objects else "flat"

    @property
    def action_dim(self) -> int:
        """The numbers that a transition is told of an action, for each slot."""
        actions = self.actions.size
        return {"ignored": 0, "copied": actions, "factored": actions // self.num_objects}[self.action_mode]

    @property
    def slots(self) -> int:
        return self.num_objects + self.looks

    @property
    def features(self) -> int:
        return self.slots * self.embedding_dim

    @property
    def transition_widths(self) -> tuple[int, int, int]:
        """For one slot: the numbers that come in as state and as action, and those that go out."""
        size = self.embedding_dim
        return self.memory * size, self.action_dim, size if self.outcomes == 1 else self.outcomes * (size + 1)

    def __post_init__(self) -> None:
        """Refuses a model that could not be built, from an upper bound on its size."""
        channels, height, width = self.observation_shape
        count, size, hidden = self.slots, self.embedding_dim, self.hidden_dim
        inputs = height * width + 100 * channels + count * (size + sum(self.transition_widths) + hidden // 16)
        if (hidden + count + size) * (inputs + 10 * hidden) > MOST_WEIGHTS or count > MOST_SLOTS:
            raise InputError(
                f"{count} slots of {size} numbers with {hidden} hidden units pass the limit of {MOST_SLOTS} slots and "
                f"{MOST_WEIGHTS:,} weights. Lower --num-objects, --embedding-dim or --hidden-dim."
            )
        if self.has_objects and size <= POSED:
            raise InputError(f"{POSED} numbers of an object's slot are measured. Give a larger --embedding-dim.")
        if self.encoder == "keypoint" and size < 2:
            raise InputError("A keypoint needs two numbers for its place. Give --embedding-dim 2 or more.")
        if self.looks and self.encoder != "keypoint":
            raise InputError(f"--looks adds slots to the keypoint encoder, not to {self.encoder}. Leave it out.")
        if self.slot_attention != "none" and self.encoder not in PAPER_EXTRACTORS:
            raise InputError("--slot-attention works on the paper's extractors. Give --encoder small, medium or large.")
        if not is_users(self.encoder) and min(height, width) < (least := 10 if self.encoder == "small" else 5):
            raise InputError(
                f"The {self.encoder} encoder needs frames of {least}x{least} or more, not {height}x{width}."
            )
