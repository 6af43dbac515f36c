"""The options of ``cswm-train``."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from cswm_data.ranges import LARGEST_COUNT, Count, PositiveFloat, PositiveInt, Seed, Share
from cswm_rl.data.sampling import Augmentation, AugmentPer, Negatives
from cswm_rl.parts.tables import Part

AtLeastTwo = Annotated[int, Meta(ge=2, le=LARGEST_COUNT)]
Few = Annotated[int, Meta(ge=1, le=16)]
PresetName = Literal["default", "keypoint", "paper", "thesis"]


@dataclass(frozen=True)
class TrainConfig:
    """Train a world model on buffers, and save it as a run. Options left out come from the preset."""

    RIVALS = (("steps", "epochs"), ("name", "out"), ("action_mode", "copy_action", "ignore_actions"))

    data: tuple[Path, ...] = ()
    """The buffers to train on. Default: the only one in data/."""
    out: Path | None = None
    """The run's folder. Default: runs/NAME, after the first buffer."""
    name: str | None = None
    """Short for --out runs/NAME."""
    preset: PresetName | None = None
    """default, whose slots are objects; keypoint, which the data or a flag that only it has may imply; paper for the
    2019 model, which its extractors imply; or thesis for that of Luz (2020)."""
    init: Path | None = None
    """A run to start from. The model takes its shape, and its weights."""
    ignore_actions: bool = False
    """Make predictions independent of actions. Implied by a buffer that has none."""
    objective: Part | None = None
    """tracks, rollout, hinge, nt-xent, autoencoder, vae; scn, simclr or vince for an encoder alone; or module:Class."""
    temperature: PositiveFloat | None = None
    """Of nt-xent, simclr and vince. Default: 0.1."""
    augment: tuple[Augmentation, ...] | None = None
    """Random changes to the observations. Default: none, or crop colour blur for simclr and vince."""
    augment_per: AugmentPer | None = None
    """Share one draw across a window, or draw for each observation. Default: window, or frame for vince."""
    negatives: Negatives | None = None
    """What a state is contrasted with: any other, the same step of another episode, or another step of its own."""
    steps: PositiveInt | None = None
    """Optimiser updates. Default: by the data, from 800 to 2,300 for objects and 3,000 to 8,000 for keypoints."""
    epochs: PositiveInt | None = None
    """Passes over the training windows, in place of --steps."""
    seed: Seed | None = None
    """Fixes the initial weights and the batches. Default: 0."""
    holdout: Share | None = None
    """The share of the steps to keep for scoring, as whole episodes. Default: 0.1."""
    encoder: Part | None = None
    """objects; keypoint; looks, which keeps appearance alone; the paper's small, medium or large; or module:Class."""
    slot_attention: Literal["maps", "slots", "features"] | None = None
    """With the paper's extractors: Slot Attention in place of the MLP, after it, or over a full feature map."""
    looks: Count | None = None
    """Slots of appearance beside the keypoints. Default: 12 if the buffer has no actions and no shape is given."""
    transition: Part | None = None
    """objects, joint, paper or module:Class."""
    action_mode: Literal["copied", "factored"] | None = None
    """Give every slot the whole action, or give each slot its own part of it."""
    copy_action: bool = False
    """The 2019 code's name for --action-mode copied."""
    action_dim: PositiveInt | None = None
    """As in the 2019 code: each slot takes this many actions, factored unless --copy-action is given."""
    num_objects: PositiveInt | None = None
    """Slots, K. With --preset default, the most objects in a frame; alone, it implies keypoint, as does the next."""
    embedding_dim: PositiveInt | None = None
    """Numbers in a slot, D."""
    hidden_dim: PositiveInt | None = None
    """Hidden units."""
    stack: Annotated[int, Meta(ge=1, le=5)] | None = None
    """Frames in an observation, up to 5. Default: 3, or 2 for short episodes or large frames of objects."""
    memory: Few | None = None
    """States that the transition sees. Default: 1."""
    outcomes: Few | None = None
    """Next states that the transition offers; more than 1 makes it stochastic. Default: 1."""
    window: PositiveInt | None = None
    """Steps in a training window."""
    batch_size: AtLeastTwo | None = None
    """Windows in a batch."""
    learning_rate: PositiveFloat | None = None
    """The peak learning rate."""
    precision: Literal["auto", "float32", "bfloat16"] | None = None
    """Of the matrix products in training. Default: auto, which is bfloat16 where the hardware has it."""
    device: str | None = None
    """cpu, cuda, cuda:N or mps. Default: auto, which takes CUDA if there is any, and else the CPU."""
    memory_gb: PositiveFloat | None = None
    """Frames that need more memory than this are read from a temporary file. Default: 1."""
    config: Path | None = None
    """A TOML file of these options. Flags take precedence."""
    resume: bool = False
    """Continue an interrupted run, with the options that it stored."""
    overwrite: bool = False
    """Replace an existing run, once the new one is whole."""
    optimiser: Literal["adam", "muon"] | None = None
    """Plain Adam, or Muon and AdamW with a schedule."""
    encoder_options: dict[str, Any] = field(default_factory=dict)
    """Fields of the encoder's Options, such as coverage_weight=0. cswm inspect RUN lists them all."""
    transition_options: dict[str, Any] = field(default_factory=dict)
    """Those of the transition."""
    objective_options: dict[str, Any] = field(default_factory=dict)
    """Those of the objective, such as its weights."""
    optimiser_options: dict[str, Any] = field(default_factory=dict)
    """Those of the optimiser, such as weight_decay=0."""
