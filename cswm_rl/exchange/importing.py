"""The ``import`` verb."""

from dataclasses import replace
from pathlib import Path

from cswm_data.importers import paper_buffers
from cswm_data.importers.config import ImportConfig
from cswm_data.importers.convert import import_data
from cswm_data.schema import checked
from cswm_envs.errors import InputError


def _checkpoint(source: Path) -> Path | None:
    path = source / "model.pt" if source.is_dir() else source
    return path if path.is_file() and path.suffix.lower() in (".pt", ".pth") else None


def import_source(config: ImportConfig) -> Path:
    """Imports data as a buffer or a 2019 checkpoint as a run, and returns the path written."""
    config = checked(config)
    if not (checkpoint := _checkpoint(config.source)):
        if config.source.exists() and (config.data or config.copy_action):
            raise InputError(f"--data and --copy-action are for checkpoints, and {config.source} has no model.pt.")
        return import_data(config)

    from cswm_rl.training.paper_checkpoints import import_checkpoint  # Importing data should not wait for torch.

    if config.data and paper_buffers.recognises(config.data):
        out = config.out or Path("runs", checkpoint.resolve().parent.name)
        beside = ImportConfig(
            config.data, out.with_name(f"{out.name}.h5"), num_actions=config.num_actions, overwrite=config.overwrite
        )
        config = replace(config, data=import_data(beside))
    return import_checkpoint(checkpoint, config)
