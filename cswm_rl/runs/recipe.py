"""The settings of a run."""

from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal

from msgspec import Meta

from cswm_data.ranges import Count, PositiveInt
from cswm_envs.spec import StackDepth, StackOrder, StackSpec
from cswm_rl.data.sampling import Augmentation, AugmentPer, Negatives, Sampling
from cswm_rl.models.spec import ActionMode, SlotAttentionPlace
from cswm_rl.parts.tables import PartKind, encoder_variant


@dataclass(frozen=True)
class Recipe:
    """Everything besides the data that fixes a run's weights."""

    encoder: str
    transition: str
    num_objects: PositiveInt
    embedding_dim: PositiveInt
    hidden_dim: PositiveInt
    stack_order: StackOrder
    objective: str
    window: int
    batch_size: int
    learning_rate: float
    optimiser: Literal["adam", "muon"]
    steps: int | None = None
    epochs: int | None = None
    action_mode: ActionMode = "copied"
    stack: StackDepth = 2
    memory: Annotated[int, Meta(ge=1, le=16)] = 1
    outcomes: Annotated[int, Meta(ge=1, le=16)] = 1
    negatives: Negatives = "shuffled"
    seed: int = 0
    holdout: float = 0.1
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    looks: Count = 0
    slot_attention: SlotAttentionPlace = "none"
    temperature: float = 0.1
    augment: tuple[Augmentation, ...] = ()
    augment_per: AugmentPer = "window"
    similarity: dict[str, Any] | None = None
    """The options of ``cswm similarity``, if that wrote the run."""
    encoder_options: dict[str, Any] = field(default_factory=dict)
    transition_options: dict[str, Any] = field(default_factory=dict)
    objective_options: dict[str, Any] = field(default_factory=dict)
    optimiser_options: dict[str, Any] = field(default_factory=dict)

    @property
    def parts(self) -> dict[PartKind, str]:
        """Without a missing transition, or the objective that ``cswm similarity`` brings along."""
        names: dict[PartKind, str] = {
            "encoder": encoder_variant(self.encoder, self.looks, self.slot_attention),
            "transition": self.transition,
            "objective": "none" if self.similarity else self.objective,
        }
        return {kind: name for kind, name in names.items() if name != "none"}

    @property
    def sampling(self) -> Sampling:
        return Sampling(**{each.name: getattr(self, each.name) for each in fields(Sampling)})

    @property
    def stacking(self) -> StackSpec:
        return StackSpec(self.stack, self.stack_order)
