"""A run's encoder as a ``torch.export`` program."""

import io

import torch

from cswm_data.exporters.config import ExportConfig
from cswm_data.output import FileOutput
from cswm_data.schema import to_json
from cswm_envs.errors import InputError
from cswm_rl.exchange.traceable_finder import TraceableFinder
from cswm_rl.runs.record import run_files
from cswm_rl.runs.run import Run


def _free_of_devices(program: torch.export.ExportedProgram) -> None:
    """Tracing records where each tensor was, as checks and as the targets of conversions. Nothing needs to move."""
    for node in list(program.graph.nodes):
        if node.target is torch.ops.aten._assert_tensor_metadata.default:
            program.graph.erase_node(node)
        elif node.target is torch.ops.aten.to.dtype_layout:
            node.kwargs = {name: value for name, value in node.kwargs.items() if name != "device"}
        elif node.target is torch.ops.aten.to.device:
            node.target, node.args = torch.ops.aten.to.dtype, (node.args[0], *node.args[2:])
    program.graph_module.recompile()


def write_encoder(config: ExportConfig) -> None:
    """The program takes uint8 ``[B, C, H, W]`` for any B, and carries the spec of its input as ``view.json``."""
    run = Run(config.path)
    record, model = run.record, run.model
    if model.spec.has_objects:
        model.object_encoder().finder = TraceableFinder(model.object_encoder().finder)
    with FileOutput(config.out, config.overwrite, run_files(config.path)).writing() as temporary:
        example = torch.zeros(2, *model.spec.observation_shape, dtype=torch.uint8)
        try:
            program = torch.export.export(model.encoder, (example,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
        except RuntimeError as error:
            raise InputError(
                f"torch.export cannot trace the encoder {model.spec.encoder} for batches of any size. Use x.shape[0] "
                f"for len(x), and no branch on a tensor's values. It says: {str(error).splitlines()[0]}"
            ) from error
        _free_of_devices(program)
        view = to_json({"observation": record.observation, "stack": record.recipe.stacking})
        # PyTorch's own file writer aborts the process on a full disk.
        torch.export.save(program, content := io.BytesIO(), extra_files={"view.json": view})
        temporary.write_bytes(content.getvalue())
