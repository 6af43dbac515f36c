"""Writing files so that an interruption or a second writer damages nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cswm_envs.errors import InputError

LOCK = ".lock"


@contextmanager
def replacing(path: Path, temporary: Path | None = None) -> Iterator[Path]:
    """Yields a temporary name, which takes the place of ``path`` only if the block finishes."""
    temporary = temporary or path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def sole_writer(folder: Path, product: Path) -> Iterator[None]:
    """Creates ``folder`` and locks it while ``product`` is written. A lock ends with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another process is writing {product}. Wait for it, or choose another --out.") from error
    with lock:
        yield
