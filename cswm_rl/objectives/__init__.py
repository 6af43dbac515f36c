"""Training objectives, one a file."""

from cswm_rl.objectives.hinge import Hinge
from cswm_rl.objectives.objective import Objective
from cswm_rl.objectives.rollout import Rollout

OBJECTIVES: dict[str, type[Objective]] = {"hinge": Hinge, "rollout": Rollout}
