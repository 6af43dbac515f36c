"""The built-in parts. A new one is a file and a line here. These are strings, so that ``--help`` imports no torch."""

from typing import TYPE_CHECKING, Literal

PartKind = Literal["encoder", "transition", "objective", "readout"]

if TYPE_CHECKING:
    Part = str | type
    """A built-in part's name, ``module:Class``, or the class itself."""
else:
    Part = str  # Parsers take only text, and a class is named before any of them sees it.

BUILT_IN: dict[PartKind, dict[str, str]] = {
    "encoder": {
        "objects": "cswm_rl.models.encoders.objects:ObjectEncoder",
        "keypoint": "cswm_rl.models.encoders.keypoint:KeypointEncoder",
        "looks": "cswm_rl.models.encoders.looks:LookEncoder",
        "small": "cswm_rl.models.encoders.paper:PaperEncoder",
        "medium": "cswm_rl.models.encoders.paper:PaperEncoder",
        "large": "cswm_rl.models.encoders.paper:PaperEncoder",
    },
    "transition": {
        "objects": "cswm_rl.models.transitions.objects:ObjectTransition",
        "joint": "cswm_rl.models.transitions.joint:JointTransition",
        "paper": "cswm_rl.models.transitions.paper:PaperTransition",
    },
    "objective": {
        "tracks": "cswm_rl.objectives.tracks:Tracks",
        "rollout": "cswm_rl.objectives.rollout:Rollout",
        "hinge": "cswm_rl.objectives.hinge:Hinge",
        "nt-xent": "cswm_rl.objectives.nt_xent:NtXent",
        "scn": "cswm_rl.objectives.scn:SlotContrast",
        "simclr": "cswm_rl.objectives.simclr:SimClr",
        "vince": "cswm_rl.objectives.vince:Vince",
        "autoencoder": "cswm_rl.objectives.autoencoder:Autoencoder",
        "vae": "cswm_rl.objectives.vae:Vae",
    },
    "readout": {
        "objects": "cswm_rl.sb3.readouts.objects:ObjectReadout",
        "flat": "cswm_rl.sb3.readouts.flat:FlatReadout",
        "set": "cswm_rl.sb3.readouts.pooled:SetReadout",
    },
}
PAPER_EXTRACTORS = ("small", "medium", "large")
WITH_LOOKS = "cswm_rl.models.encoders.looks:KeypointsAndLooks"
WITH_SLOT_ATTENTION = "cswm_rl.models.encoders.slot_attention:SlotAttentionEncoder"


def encoder_variant(encoder: str, looks: int, slot_attention: str) -> str:
    """``--looks`` and ``--slot-attention`` each turn a built-in encoder into another."""
    return WITH_LOOKS if looks else WITH_SLOT_ATTENTION if slot_attention != "none" else encoder


def is_users(name: str) -> bool:
    return ":" in name and not name.startswith("cswm_rl.")
