"""The ``import`` verb."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from cswm_data.buffer import Buffer, is_foreign_hdf5
from cswm_data.importers import paper_buffers
from cswm_data.importers.config import ImportConfig
from cswm_data.importers.convert import import_data
from cswm_data.importers.source import require_applicable
from cswm_data.output import FileOutput, FolderOutput
from cswm_data.schema import checked
from cswm_envs.errors import InputError

log = logging.getLogger(__name__)

CHECKPOINT_OPTIONS = ("data", "copy_action", "factored_action")
OF_ITS_DATA = ("num_actions", "pixel_range", "planes")


def _checkpoint(source: Path) -> Path | None:
    path = source / "model.pt" if source.is_dir() else source
    return path if path.is_file() and path.suffix.lower() in (".pt", ".pth") else None


def _import_run(checkpoint: Path, config: ImportConfig) -> Path:
    from cswm_rl.exchange.paper_checkpoints import import_checkpoint
    from cswm_rl.runs.record import RUN

    if not config.data:
        raise InputError(
            f"{checkpoint} is a checkpoint, and does not say what its frames are. Give a buffer as --data."
        )
    if config.copy_action and config.factored_action:
        raise InputError("--copy-action and --factored-action contradict each other. Give one of them.")
    with_data = paper_buffers.recognises(config.data)
    require_applicable(config, (*CHECKPOINT_OPTIONS, *OF_ITS_DATA * with_data), "a checkpoint")
    out, data = config.out or Path("runs", checkpoint.resolve().parent.name), config.data
    output = FolderOutput(out, replace(RUN, progress=()), config.overwrite, inputs=[data])
    with ExitStack() as stack:
        found = data
        if with_data:  # It takes its place beside the run only once that has been written.
            data = out.with_name(f"{out.name}.h5")
            found = stack.enter_context(FileOutput(data, config.overwrite, [config.data], is_foreign_hdf5).writing())
            import_data(ImportConfig(config.data, found, **{name: getattr(config, name) for name in OF_ITS_DATA}))
        with output.writing() as folder:
            import_checkpoint(checkpoint, Buffer(found), replace(config, out=out), folder, data)
    log.info("Wrote %s.", out)
    return out


def import_source(config: ImportConfig) -> Path:
    """Imports data as a buffer or a 2019 checkpoint as a run, and returns the path written."""
    config = checked(config)
    checkpoint = _checkpoint(config.source)
    return _import_run(checkpoint, config) if checkpoint else import_data(config)
