"""The base of our datasets, and how they and their batches travel to workers and devices."""

import io
import mmap
import pickle
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from fairseq.data import FairseqDataset
from fairseq.utils import apply_to_sample
from torch import nn

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.runtime.precision import device_of


class SizedDataset(FairseqDataset):
    sizes: np.ndarray  # for each sample, what --max-tokens counts

    def __len__(self) -> int:
        return len(self.sizes)

    def num_tokens(self, index: int) -> int:
        return int(self.sizes[index])

    size = num_tokens

    def num_tokens_vec(self, indices: np.ndarray) -> np.ndarray:
        return self.sizes[indices]

    def batch_by_size(self, indices: np.ndarray, max_tokens: int | None = None, **more: Any) -> Any:
        if max_tokens and (largest := self.sizes.max()) > max_tokens:
            raise InputError(
                f"--max-tokens {max_tokens} is less than one sample's {largest:,}. "
                "Raise it, or use --batch-size."
            )
        return super().batch_by_size(indices, max_tokens, **more)

    @cached_property
    def _pickler(self) -> PathPickler:
        return PathPickler()

    def __getstate__(self) -> bytes:
        return self._pickler.dumps({k: v for k, v in vars(self).items() if k != "_pickler"})

    def __setstate__(self, state: bytes) -> None:
        self.__dict__.update(pickle.loads(state))


def on_device_of[T](model: nn.Module, batch: T) -> T:
    """The batch, on the model's device."""
    device = device_of(model)
    return apply_to_sample(lambda tensor: tensor.to(device), batch)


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
