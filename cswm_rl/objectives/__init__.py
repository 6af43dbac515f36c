"""Training objectives, one a file."""

from cswm_rl.objectives.objective import Objective, Task, encode, one_step

__all__ = ["Objective", "Task", "encode", "one_step"]
