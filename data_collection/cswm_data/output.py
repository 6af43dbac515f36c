"""The guard on every verb's ``--out``.

A result has one writer at a time, and is replaced only on request and only once its successor is whole. Files that
the product did not write stay, and so do the verb's own inputs.
"""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from cswm_data.files import TEMPORARY, replacing
from cswm_envs.errors import CswmError, InputError

log = logging.getLogger(__name__)

LOCK = ".lock"


@dataclass(frozen=True)
class Kind:
    """A kind of result that is a folder."""

    name: str
    record: str
    """The file that is written first, and without which the folder is no such result."""
    products: Callable[[Path], list[Path]]
    """The files that the product may have written in a folder, or none if that is not of this kind."""
    progress: tuple[str, ...] = ()
    """Files that make unfinished work worth resuming. Without any, the work never resumes."""


def require_resume_or_overwrite(resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("--resume keeps earlier work and --overwrite discards it. Give one of them.")


def workspace_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.partial")


def _beside(folder: Path, state: str) -> Path:
    """At the folder's own depth, so that relative paths hold in both. Hidden, since Minari lists all other folders."""
    return folder.resolve().with_name(f".{folder.resolve().name}.{state}")


def was_started(out: Path) -> bool:
    return any(path.exists() for path in (out, workspace_of(out), _beside(out, "partial")))


def note_fresh_start(out: Path) -> None:
    log.warning("There is nothing to resume at %s, so the work starts anew.", out)


@contextmanager
def sole_writer(folder: Path, out: Path) -> Iterator[None]:
    """Locks ``folder``, creating it for the while if need be. A lock ends with its process."""
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another process is writing {out}. Wait for it, or choose another --out.") from error
    try:
        with lock:
            try:
                yield
            finally:
                # Killed writers leave temporary files. Windows cannot delete an open lock; filelock does on release.
                for leftover in (*folder.glob(f"*{TEMPORARY}"), folder / LOCK):
                    with suppress(OSError):
                        leftover.unlink()
    finally:
        if created or folder == workspace_of(out):
            with suppress(OSError):
                folder.rmdir()


def _require_apart(replaced: Iterable[Path], inputs: Iterable[Path], out: Path) -> None:
    for needed in (path for path in inputs if path.exists()):
        if any(file.exists() and file.samefile(needed) for file in replaced):
            raise InputError(f"{needed} is an input, and would be replaced by writing {out}. Choose another --out.")


def _taken(out: Path, resumable: bool) -> InputError:
    resuming = " Continue unfinished work with --resume." * resumable
    return InputError(f"{out} already exists. Choose another --out, or replace it with --overwrite.{resuming}")


class FileOutput:
    """A result that is one file. Work on it lies in ``workspace`` until then."""

    def __init__(
        self,
        path: Path,
        overwrite: bool,
        inputs: Iterable[Path] = (),
        is_foreign: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give --out a file name.")
        self.path, self.workspace, self._overwrite = path, workspace_of(path), overwrite
        _require_apart([path], inputs, path)
        if path.exists() and is_foreign(path):
            raise InputError(f"{path} is another program's file, so it is left alone. Choose another --out.")
        self._require_free()

    def _require_free(self) -> None:
        if self.path.exists() and not self._overwrite:
            raise _taken(self.path, False)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with sole_writer(self.workspace, self.path):
            self._require_free()  # Another process may have finished here meanwhile.
            yield

    @property
    def temporary(self) -> Path:
        return self.workspace / f"new{TEMPORARY}"

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields the name to write to."""
        with self.locked(), replacing(self.path, self.temporary) as temporary:
            yield temporary


class FolderOutput:
    """A result that is some of a folder's files. Resumable work goes on in place, unless it replaces other work."""

    def __init__(
        self, path: Path, kind: Kind, overwrite: bool, resume: bool = False, inputs: Iterable[Path] = ()
    ) -> None:
        require_resume_or_overwrite(resume, overwrite)
        self.path, self._kind, self._overwrite, self._resume = path, kind, overwrite, resume
        self._partial, self._whole = _beside(path, "partial"), _beside(path, "whole")
        if self._whole.exists():
            with sole_writer(path, path):
                self._land()
        self.earlier = self._earlier_work()
        """The folder whose work is resumed, if any."""
        _require_apart(kind.products(path), inputs, path)

    def _earlier_work(self) -> Path | None:
        path, kind = self.path, self._kind
        started = [folder for folder in (self._partial, path) if kind.products(folder)]
        leftovers_only = all(file.name == LOCK or file.suffix == TEMPORARY for file in path.glob("*"))
        if path not in started and (path.is_file() or not leftovers_only):
            raise InputError(f"{path} exists and is not {kind.name}, so it is left alone. Choose another --out.")
        if path in started and not (self._overwrite or self._resume):
            raise _taken(path, bool(kind.progress))
        return started[0] if started and self._resume else None

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields the folder to write in."""
        with sole_writer(self.path, self.path):
            if self._earlier_work() != self.earlier:
                raise InputError(f"Another process has written {self.path} meanwhile. Start again.")
            in_place = self._kind.progress and not self._kind.products(self.path)
            folder = self.earlier or (self.path if in_place else self._partial)
            if not self.earlier:
                shutil.rmtree(self._partial, ignore_errors=True)
                folder.mkdir(exist_ok=True)
                if self._resume:
                    note_fresh_start(self.path)
            try:
                yield folder
            except BaseException as error:
                if not self.earlier and self._is_worthless(folder, error):
                    self._remove(folder)
                raise
            if folder == self._partial:
                self._replace()

    def _is_worthless(self, folder: Path, error: BaseException) -> bool:
        """Interrupted work can resume from nothing, but what was refused or diverged would fail again."""
        progress = self._kind.progress
        return not progress or (isinstance(error, CswmError) and not any((folder / name).exists() for name in progress))

    def _remove(self, folder: Path) -> None:
        if folder == self._partial:
            shutil.rmtree(folder, ignore_errors=True)
            return
        files = [file for file in self._kind.products(folder) if file.is_file()]
        for file in sorted(files, key=lambda file: file == folder / self._kind.record):
            file.unlink()
        for inner in sorted({inner for file in files for inner in file.relative_to(folder).parents[:-1]}, reverse=True):
            with suppress(OSError):  # It holds a file of the user's.
                (folder / inner).rmdir()

    def _replace(self) -> None:
        ours = set(self._kind.products(self.path))
        for file in _files(self._partial):
            if (target := self.path / file).exists() and target not in ours:
                if not self._kind.progress:
                    self._remove(self._partial)
                again = "finish with --resume" if self._kind.progress else "start again"
                raise InputError(f"{target} is yours, and the new result needs its name. Move it, and {again}.")
        self._partial.rename(self._whole)
        try:
            self._land()
        except KeyboardInterrupt:
            self._land()
            raise

    def _land(self) -> None:
        """The record goes last and comes last. So no reader meets a mixture, and a second call ends what a kill cut."""
        record = Path(self._kind.record)
        if (self._whole / record).exists():
            self._remove(self.path)
            for file in sorted(_files(self._whole), key=lambda file: file == record):
                (self.path / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self._whole / file, self.path / file)
        shutil.rmtree(self._whole, ignore_errors=True)


def _files(folder: Path) -> list[Path]:
    return [path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != TEMPORARY]
