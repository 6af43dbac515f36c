"""Writing one file so that an interruption damages nothing."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY = ".cswm-tmp"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def naming_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            raise OSError(f"Cannot write {path}: {os.strerror(error.errno)}. Make room, and try again.") from error
        raise


@contextmanager
def replacing(path: Path, temporary: Path | None = None) -> Iterator[Path]:
    """Yields a temporary name, which takes the place of ``path`` only if the block finishes."""
    temporary = temporary or path.with_name(f"{path.name}.{os.getpid()}{TEMPORARY}")
    try:
        with naming_full_disk(path):
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
