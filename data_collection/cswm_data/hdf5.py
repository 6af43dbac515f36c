"""Opening HDF5 files so that neither a damaged file nor a full disk goes unnoticed."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import h5py

from cswm_data.limits import require_fits_memory, require_plausible
from cswm_envs.errors import InputError

CACHE_BYTES = 2**26  # Holds the chunks of large frames that short episodes share.


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged or is not in the expected format: {cause}. Restore it, or make it again.")


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    try:
        # Buffers are replaced whole and never changed in place, so a reader needs no lock.
        # With the usual driver, HDF5 would share the file with any handle of the user's, and object to its locks.
        with h5py.File(path, "r", driver="stdio", locking=False, rdcc_nbytes=CACHE_BYTES) as file:
            yield file
    except (PermissionError, InputError):
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise damaged(path, error) from error


class _Disk(io.FileIO):
    """Hides a failed write from HDF5, which may crash the process once one fails, and keeps it for later."""

    failure: BaseException | None = None

    def write(self, content: Any) -> int:
        rest = memoryview(content).cast("B")
        size = len(rest)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except BaseException as error:  # Ctrl-C too.
            self.failure = self.failure or error
        return size

    def truncate(self, size: int | None = None) -> int:
        return (size or 0) if self.failure else super().truncate(size)

    def raise_failure(self) -> None:
        if self.failure:
            raise self.failure


@contextmanager
def writing(path: Path, **options: Any) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """A new file, and a function to call now and then, which raises if a write has failed."""
    with _Disk(path, "w+") as disk:
        try:
            with h5py.File(disk, "w", **options) as file:
                yield file, disk.raise_failure
        finally:
            disk.raise_failure()


def _outside(path: Path, name: str) -> InputError:
    return InputError(f"{path} points outside itself, at {name}, and is not read. Copy the data into one file.")


def _check_dataset(dataset: h5py.Dataset, path: Path) -> int:
    """Returns the bytes that it declares."""
    if dataset.is_virtual or dataset.external:
        raise _outside(path, dataset.name)
    shape, chunks, item_bytes = dataset.shape or (), dataset.chunks, dataset.dtype.itemsize
    require_plausible(prod(shape) * item_bytes, path.stat().st_size, path)
    if chunks:
        require_fits_memory(chunks, item_bytes, path)
        filters = dataset.id.get_create_plist()
        if len({filters.get_filter(index)[0] for index in range(filters.get_nfilters())}) < filters.get_nfilters():
            raise damaged(path, f"{dataset.name} is compressed twice, which hides its size")
        written = dataset.id.get_num_chunks() >= prod(
            -(-side // chunk) for side, chunk in zip(shape, chunks, strict=True)
        )
    else:
        written = not dataset.size or dataset.id.get_storage_size()
    if not written:  # HDF5 would read the rest as zeros.
        raise damaged(path, f"part of {dataset.name} was never written")
    return int(prod(shape) * item_bytes)


def require_self_contained(file: h5py.File, path: Path) -> None:
    """Refuses links and storage outside the file, data that was never written, and sizes past the limits."""
    links: list[tuple[bytes, int]] = []
    file.id.links.visit(lambda name, link: links.append((name, link.type)), info=True)
    for name, kind in links:
        if kind not in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT):
            raise _outside(path, name.decode(errors="replace"))
    members = (file[name] for name, kind in links if kind == h5py.h5l.TYPE_HARD)
    declared = sum(_check_dataset(member, path) for member in members if isinstance(member, h5py.Dataset))
    require_plausible(declared, path.stat().st_size, path)
