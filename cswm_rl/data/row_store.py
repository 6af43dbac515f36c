"""An array that is read by rows, from memory if it fits and from a temporary file if not."""

import tempfile
import weakref
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class RowStore:
    """Filled once by :meth:`append`, and then indexed with integer arrays.

    A large store is read with plain file calls: mapped pages would count against the process's memory.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, memory_bytes: float) -> None:
        self.shape, self._dtype, self._filled = shape, np.dtype(dtype), 0
        self._row_bytes = prod(shape[1:]) * self._dtype.itemsize
        self.nbytes = shape[0] * self._row_bytes
        self._array = np.empty(shape, dtype) if self.nbytes <= memory_bytes else None
        if self._array is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)

    def append(self, rows: NDArray[Any]) -> None:
        if self._array is None:
            self._file.write(np.ascontiguousarray(rows, self._dtype).data)
            self._file.flush()
        else:
            self._array[self._filled : self._filled + len(rows)] = rows
        self._filled += len(rows)

    def __getitem__(self, index: NDArray[np.int64]) -> NDArray[Any]:
        if self._array is not None:
            return self._array.take(index, axis=0)
        wanted = index.ravel()
        rows = np.empty((len(wanted), *self.shape[1:]), self._dtype)
        run_starts = np.flatnonzero(np.diff(wanted, prepend=-2) != 1).tolist()
        for start, stop in zip(run_starts, [*run_starts[1:], len(wanted)], strict=False):
            self._file.seek(int(wanted[start]) * self._row_bytes)
            self._file.readinto(rows[start:stop].data)
        return rows.reshape(*index.shape, *self.shape[1:])
