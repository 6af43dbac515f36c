"""Writing files so that an interruption or a second writer damages nothing."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cswm_envs.errors import InputError

LOCK = ".lock"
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


@contextmanager
def sole_writer(folder: Path, product: Path) -> Iterator[None]:
    """Creates ``folder`` and locks it while ``product`` is written. A lock ends with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another process is writing {product}. Wait for it, or choose another --out.") from error
    with lock:
        for leftover in folder.glob(f"*{TEMPORARY}"):
            leftover.unlink(missing_ok=True)
        yield


@contextmanager
def _workspace(out: Path) -> Iterator[Path]:
    """A locked folder beside ``out``, which is gone afterwards. What a killed writer left there is reused."""
    folder = out.with_name(f".{out.name}.writing")
    with sole_writer(folder, out):
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def require_resume_or_overwrite(resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("--resume keeps earlier work and --overwrite discards it. Give one of them.")


def is_empty(folder: Path) -> bool:
    """Whether it is missing, or holds nothing but what an interrupted writer leaves."""
    return not folder.is_file() and all(path.name == LOCK or path.suffix == TEMPORARY for path in folder.glob("*"))


def _require_free(out: Path, overwrite: bool) -> None:
    if out.exists() and not overwrite:
        raise InputError(f"{out} already exists. Choose another --out, or replace it with --overwrite.")


@contextmanager
def new_file(out: Path, overwrite: bool, source: Path) -> Iterator[Path]:
    """:func:`replacing` for a verb's result, with one writer at a time and nothing replaced unasked."""
    if out.is_dir() or (out.exists() and source.exists() and out.samefile(source)):
        raise InputError(f"{out} is a folder, or the source itself. Give --out another file name.")
    with _workspace(out) as folder:
        _require_free(out, overwrite)
        with replacing(out, folder / out.name) as temporary:
            yield temporary


@contextmanager
def new_folder(out: Path, overwrite: bool, is_same_kind: Callable[[Path], bool], kind: str) -> Iterator[Path]:
    """The same for a folder's contents. Other files in ``out`` stay, and a folder of another kind is refused."""
    out = out.resolve()
    with _workspace(out) as folder:
        if out.is_file() or any(out.glob("*")):
            if not is_same_kind(out):
                raise InputError(f"{out} exists and is not {kind}, so it is left alone. Choose another --out.")
            _require_free(out, overwrite)
        new, old = folder / "new", folder / "old"
        for empty in (new, old):
            shutil.rmtree(empty, ignore_errors=True)
            empty.mkdir()
        yield new
        out.mkdir(exist_ok=True)
        for part in list(new.iterdir()):
            if (out / part.name).exists():
                (out / part.name).rename(old / part.name)
            part.rename(out / part.name)
