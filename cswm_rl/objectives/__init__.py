"""Training objectives, one a file."""

from cswm_rl.objectives.autoencoder import Autoencoder
from cswm_rl.objectives.hinge import Hinge
from cswm_rl.objectives.nt_xent import NtXent
from cswm_rl.objectives.objective import Objective
from cswm_rl.objectives.rollout import Rollout
from cswm_rl.objectives.scn import SlotContrast
from cswm_rl.objectives.simclr import SimClr
from cswm_rl.objectives.vae import Vae
from cswm_rl.objectives.vince import Vince

OBJECTIVES: dict[str, type[Objective]] = {
    "rollout": Rollout,
    "hinge": Hinge,
    "nt-xent": NtXent,
    "scn": SlotContrast,
    "simclr": SimClr,
    "vince": Vince,
    "autoencoder": Autoencoder,
    "vae": Vae,
}
