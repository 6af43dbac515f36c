"""The ``inspect`` verb."""

from pathlib import Path
from typing import Any

from cswm_data.buffer import Buffer
from cswm_data.schema import checked, to_plain
from cswm_data.summary import summarise_buffer
from cswm_envs.errors import InputError
from cswm_rl.evaluation.config import InspectConfig


def _summarise_run(folder: Path) -> dict[str, Any]:
    from cswm_rl.runs.record import CHECKPOINT, WEIGHTS  # Inspecting a buffer should not wait for torch.
    from cswm_rl.runs.run import Run
    from cswm_rl.runs.tensor_files import read_tensors

    record = (run := Run(folder)).record
    summary: dict[str, Any] = {"finished": (folder / WEIGHTS).exists(), "steps_done": 0}
    if summary["finished"]:
        parameters = sum(weight.numel() for weight in run.model.parameters())
        summary |= {"steps_done": record.recipe.steps, "parameters": parameters}
    elif (folder / CHECKPOINT).exists():
        summary["steps_done"] = int(read_tensors(folder / CHECKPOINT)["step"])
    summary |= {"changed_parts": run.changed_parts, "observation_shape": list(record.model_spec.observation_shape)}
    return summary | dict(to_plain(record))


def inspect(config: InspectConfig) -> dict[str, Any]:
    """What a buffer or a run holds, as ``cswm inspect --json`` prints it."""
    path = checked(config).path
    if not path.exists():
        raise InputError(f"There is no {path}. Give a buffer file or a run's folder.")
    return _summarise_run(path) if path.is_dir() else summarise_buffer(Buffer(path))
