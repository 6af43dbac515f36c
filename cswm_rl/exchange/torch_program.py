"""A run's encoder as a ``torch.export`` program."""

import io

import torch

from cswm_data.exporters.config import ExportConfig
from cswm_data.files import new_file
from cswm_data.schema import to_json
from cswm_rl.training.run_folder import WEIGHTS, load, read_record


def write_encoder(config: ExportConfig) -> None:
    """The program takes uint8 ``[B, C, H, W]`` for any B, and carries the spec of its input as ``view.json``."""
    record, model = read_record(config.path), load(config.path)
    with new_file(config.out, config.overwrite, config.path / WEIGHTS) as temporary:
        example = torch.zeros(2, *model.spec.observation_shape, dtype=torch.uint8)
        program = torch.export.export(model.encoder, (example,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
        view = to_json({"observation": record.observation, "stack": record.recipe.stacking})
        # PyTorch's own file writer aborts the process on a full disk.
        torch.export.save(program, content := io.BytesIO(), extra_files={"view.json": view})
        temporary.write_bytes(content.getvalue())
