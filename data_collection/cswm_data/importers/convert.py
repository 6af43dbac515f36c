"""The ``import`` verb for data: recognising a source, and storing it as a buffer."""

import logging
from pathlib import Path

import h5py

from cswm_data.buffer import Buffer, is_foreign_hdf5
from cswm_data.counts import counted
from cswm_data.framing import Wanted
from cswm_data.importers import arrays, folders, minari_datasets, paper_buffers, stable_worldmodel, videos
from cswm_data.importers.config import ImportConfig
from cswm_data.importers.source import Source, require_applicable
from cswm_data.importers.storing import store
from cswm_data.output import FileOutput
from cswm_envs.errors import InputError

log = logging.getLogger(__name__)

IMPORTERS = (minari_datasets, paper_buffers, stable_worldmodel, arrays, videos, folders)
FOR_ALL_SOURCES = ("size", "crop", "grey", "planes", "pixel_range", "max_episode_steps")


def _read(config: ImportConfig) -> Source:
    path = config.source
    if not path.exists():
        raise InputError(f"There is no {path}. Give a file or a folder; Minari keeps its own in ~/.minari/datasets.")
    for importer in IMPORTERS:
        if importer.recognises(path):
            source: Source = importer.read(path, config)
            return source
    if h5py.is_hdf5(path):
        try:
            Buffer(path)
        except InputError as error:
            raise InputError(
                f"{path} is HDF5, but not a buffer of the 2019 code, Minari or stable-worldmodel."
            ) from error
        raise InputError(f"{path} is already a buffer. Give it to cswm-train as --data.")
    raise InputError(
        f"{path} is {'not in a known format' if path.stat().st_size else 'empty'}. Give a buffer or run of the 2019 "
        "code, a Minari data set, a stable-worldmodel HDF5 file, .npy or .npz, a video, or a folder of frames."
    )


def import_data(config: ImportConfig) -> Path:
    """Writes a buffer, and returns its path."""
    out = config.out or Path("data", f"{config.source.resolve().stem}.h5")
    output = FileOutput(out, config.overwrite, [config.source], is_foreign_hdf5)
    with output.locked():
        source = _read(config)
        require_applicable(config, (*FOR_ALL_SOURCES, *source.options), source.description)
        log.info("%s is %s.", config.source, source.description)
        wanted = Wanted(config.size, config.crop, config.grey, config.planes)
        store(source, config.source, wanted, config.max_episode_steps, output)
        buffer = Buffer(out)
    log.info(
        "Wrote %s: %s, %s, %s frames, %s.",
        out,
        counted(len(buffer), "episode"),
        counted(buffer.transitions, "transition"),
        "x".join(map(str, buffer.info.observation.frame_shape)),
        buffer.info.actions,
    )
    return out
