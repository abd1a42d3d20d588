"""Rows of unequal length in two arrays, so that millions of entries cost no Python objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from mmdial_fairseq.errors import InputError


def offsets_of(lengths: ArrayLike) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def load_array(path: Path) -> NDArray:
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"{path} is missing or damaged ({error}). Run `mmdial prepare visdial` again."
        ) from None


@dataclass(frozen=True, eq=False)
class Ragged:
    values: NDArray
    offsets: NDArray[np.int64]  # row i is values[offsets[i] : offsets[i + 1]]

    @classmethod
    def of(cls, rows: Sequence[Sequence | NDArray], dtype: DTypeLike = np.int32) -> Ragged:
        values = np.concatenate([np.empty(0, dtype), *rows], dtype=dtype, casting="unsafe")
        return cls(values, offsets_of([len(row) for row in rows]))

    @classmethod
    def empty(cls, rows: int, dtype: DTypeLike = np.int32) -> Ragged:
        return cls(np.empty(0, dtype), np.zeros(rows + 1, np.int64))

    @classmethod
    def load(cls, stem: Path) -> Ragged:
        return cls(
            load_array(stem.with_suffix(".npy")), load_array(stem.with_suffix(".offsets.npy"))
        )

    def save(self, stem: Path) -> None:
        np.save(stem.with_suffix(".npy"), self.values)
        np.save(stem.with_suffix(".offsets.npy"), self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __add__(self, other: Ragged) -> Ragged:
        offsets = np.concatenate([self.offsets, other.offsets[1:] + len(self.values)])
        return Ragged(np.concatenate([self.values, other.values]), offsets)

    def __getitem__(self, row: int) -> NDArray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def lengths(self, rows: NDArray | slice = slice(None)) -> NDArray[np.int64]:
        return self.offsets[1:][rows] - self.offsets[:-1][rows]

    def take(self, rows: NDArray, lengths: NDArray | None = None) -> Ragged:
        """Those rows in that order, whole or cut to `lengths`."""
        lengths = self.lengths(rows) if lengths is None else lengths
        offsets = offsets_of(lengths)
        places = np.repeat(self.offsets[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Ragged(self.values[places], offsets)

    def padded(
        self, rows: NDArray, *, limit: int | None = None, width: int = 0
    ) -> tuple[NDArray, NDArray[np.bool_]]:
        """The rows, cut to `limit` and padded with zeros to `width` or more; and their mask."""
        lengths = self.lengths(rows).clip(max=limit or np.iinfo(np.int64).max)
        return self.stretches(self.offsets[rows], lengths, width)

    def stretches(
        self, starts: NDArray, lengths: NDArray, width: int, pad: int = 0
    ) -> tuple[NDArray, NDArray[np.bool_]]:
        """Stretches of `values`, padded to `width` or more; and their mask."""
        columns = np.arange(lengths.max(initial=width))
        mask = columns < lengths[..., None]
        padded = np.full(mask.shape, pad, self.values.dtype)
        padded[mask] = self.values[(starts[..., None] + columns)[mask]]
        return padded, mask
