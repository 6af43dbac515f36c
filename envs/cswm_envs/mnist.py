"""MNIST digits (LeCun, Cortes and Burges), from a folder of IDX files or a checksummed download."""

import gzip
import os
import zlib
from functools import cache
from math import prod
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cswm_envs.errors import InputError
from cswm_envs.extras import extra_library

Split = Literal["train", "test"]

MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist/"
CHECKSUMS = {
    "train-images-idx3-ubyte": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}


@cache
def _read_idx(path: Path, dimensions: int) -> NDArray[np.uint8]:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be unpacked ({error}). Download it again.") from error
    header = 4 + 4 * dimensions
    shape = [int.from_bytes(content[start : start + 4]) for start in range(4, header, 4)]
    if content[:4] != bytes([0, 0, 8, dimensions]) or len(content) != header + prod(shape):
        raise InputError(f"{path} is not a whole IDX file of {dimensions} dimensions. Download it again.")
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)


def _find(folder: Path, name: str) -> Path:
    # Kaggle's copies have a dot before "idx", and torchvision keeps its own in MNIST/raw.
    for place in (folder, folder / "raw", folder / "MNIST" / "raw"):
        for spelling in (name, f"{name}.gz", name.replace("-idx", ".idx")):
            if (place / spelling).is_file():
                return place / spelling
    raise InputError(
        f"{folder} has no {name} or {name}.gz. Point --digits or CSWM_MNIST_DIR at a folder of MNIST's IDX files."
    )


def _download(name: str) -> Path:
    pooch = extra_library(
        "pooch", "Downloading MNIST, since neither --digits nor CSWM_MNIST_DIR names a folder,", "mnist"
    )

    folder = pooch.os_cache("cswm-rl") / "mnist"
    try:
        return Path(pooch.retrieve(f"{MIRROR}{name}.gz", CHECKSUMS[name], f"{name}.gz", folder))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if not isinstance(error, OSError) else type(error).__name__
        raise InputError(
            f"Cannot download {MIRROR}{name}.gz ({cause}). Put MNIST's IDX files, gzipped or not, in a folder:\n"
            f"  {', '.join(CHECKSUMS)}\nThen pass that folder as --digits DIR, or set CSWM_MNIST_DIR."
        ) from error


def load_digits(
    folder: str | Path | None = None, split: Split = "train"
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Images ``[N, 28, 28]`` and labels ``[N]`` from ``folder``, else ``CSWM_MNIST_DIR``, else a download."""
    folder = folder or os.environ.get("CSWM_MNIST_DIR")
    prefix = {"train": "train", "test": "t10k"}[split]
    image_file, label_file = (
        _find(Path(folder).expanduser().resolve(), name) if folder else _download(name)
        for name in (f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte")
    )
    images, labels = _read_idx(image_file, 3), _read_idx(label_file, 1)
    if len(images) != len(labels) or not len(images):
        raise InputError(f"{image_file} has {len(images)} images, and {label_file} has {len(labels)} labels.")
    return images, labels
