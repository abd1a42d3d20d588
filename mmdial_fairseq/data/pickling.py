"""Pickling that sends the paths of large arrays, for loader workers that are not forked."""

import io
import mmap
import pickle
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

_LARGE = 2**16  # bytes


class PathPickler(pickle.Pickler):
    """An array that maps a file goes as its place there. Another large one gets a file, once.

    So all workers share one copy. Such arrays must not change, and their files last as long as
    this object does.
    """

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        super().__init__(self._buffer, pickle.HIGHEST_PROTOCOL)
        self._folder = tempfile.TemporaryDirectory(prefix="mmdial-")
        self._saved: dict[int, tuple[np.ndarray, np.memmap]] = {}  # by the id of the first

    def dumps(self, value: object) -> bytes:
        self.clear_memo()
        self._buffer.seek(0)
        self._buffer.truncate()
        self.dump(value)
        return self._buffer.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.nbytes < _LARGE or value.dtype.hasobject:
            return NotImplemented
        whole = _whole_map(value)
        if whole is None:
            value = whole = self._save(value)
        offset = whole.offset + value.ctypes.data - whole.ctypes.data
        return _open, (str(whole.filename), value.dtype.str, offset, value.shape)

    def _save(self, array: np.ndarray) -> np.memmap:
        if id(array) not in self._saved:
            path = Path(self._folder.name, str(len(self._saved)))
            array.tofile(path)
            self._saved[id(array)] = array, np.memmap(path, array.dtype, "r", shape=array.shape)
        return self._saved[id(array)][1]


def _whole_map(array: np.ndarray) -> np.memmap | None:
    """The memory map of which this array is one unbroken part."""
    base: Any = array
    while isinstance(base.base, np.ndarray):
        base = base.base
    mapped = isinstance(base, np.memmap) and isinstance(base.base, mmap.mmap)
    return base if mapped and array.flags.c_contiguous else None


def _open(path: str, dtype: str, offset: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, "r", offset, shape))
