"""The ``export`` verb."""

import logging
from pathlib import Path

from cswm_data.buffer import Buffer
from cswm_data.exporters import minari_datasets, paper_buffers
from cswm_data.exporters.config import ExportConfig
from cswm_data.schema import checked
from cswm_envs.errors import InputError

log = logging.getLogger(__name__)

BUFFER_EXPORTERS = {"minari": minari_datasets.write, "2019": paper_buffers.write}


def export(config: ExportConfig) -> Path:
    """Returns the path written."""
    config = checked(config)
    if config.path.exists() and config.path.is_dir() == (config.to in BUFFER_EXPORTERS):
        raise InputError(
            f"Cannot export {config.path} to {config.to}: a buffer goes to minari or 2019, a run to torch."
        )
    if config.stack and config.to != "2019":
        raise InputError(f"--stack is for --to 2019, not {config.to}. Leave it out.")
    if config.to in BUFFER_EXPORTERS:
        BUFFER_EXPORTERS[config.to](Buffer(config.path), config)
    else:
        from cswm_rl.exchange.torch_program import write_encoder  # Exporting a buffer should not wait for torch.

        write_encoder(config)
    log.info("Wrote %s.", config.out)
    return config.out
