"""NumPy's ``.npy`` and ``.npz`` files. Arrays are mapped and not loaded, and nothing is unpickled."""

import shutil
import tempfile
import zipfile
import zlib
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from natsort import natsorted
from numpy.typing import NDArray

from cswm_data.hdf5 import damaged
from cswm_data.limits import require_plausible
from cswm_envs.errors import InputError

Arrays = dict[str, NDArray[Any]]
PICKLED = np.empty(0, object)
"""Stands in for an array of objects, since loading one could run code."""


def _map(file: Any, starts: dict[str, int]) -> Arrays:
    """The ``.npy`` contents that begin at these places. They share one mapping, since each keeps a file open."""
    whole, arrays = np.memmap(file, np.uint8, "r"), {}
    for (name, start), stop in zip(starts.items(), [*starts.values(), len(whole)][1:], strict=True):
        file.seek(start)
        version = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        if dtype.hasobject:
            arrays[name] = PICKLED
            continue
        content = np.asarray(whole[file.tell() : stop][: prod(shape) * dtype.itemsize])
        arrays[name] = content.view(dtype).reshape(shape, order="F" if fortran else "C")
    return arrays


def load_arrays(path: Path) -> Arrays:
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return _map(file, {"": 0})
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryFile() as unpacked:
            require_plausible(sum(member.file_size for member in archive.infolist()), path.stat().st_size, path)
            starts = {}
            for member in natsorted(name for name in archive.namelist() if name.endswith(".npy")):
                starts[member.removesuffix(".npy")] = unpacked.tell()
                with archive.open(member) as packed:
                    shutil.copyfileobj(packed, unpacked)
            unpacked.flush()
            return _map(unpacked, starts) if starts else {}
    except InputError:
        raise
    except (ValueError, EOFError, OverflowError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged(path, error) from error
