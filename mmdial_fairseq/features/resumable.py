"""A feature file that survives a kill while it is being filled.

HDF5 does not survive a kill in the middle of a change to its own structure. So the file is
laid out whole, at once, and from then on only the bytes of rows are written, in place. A
journal beside it lists the rows that have reached the disk.
"""

import json
import math
import os
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from mmdial_fairseq.data.features import writing_hdf5
from mmdial_fairseq.data.image_lists import DIGESTS, stored_digest
from mmdial_fairseq.writing import atomic_file

Layout = Mapping[str, tuple[tuple[int, ...], str]]
"""For each dataset, the shape and the numpy type of one row."""

_RECORD = struct.Struct("<qqq16s")


class Record(NamedTuple):
    """A finished row, and what is needed to tell that its image is still the same."""

    row: int
    size: int
    modified: int
    digest: bytes


@dataclass(frozen=True)
class Header:
    """What a feature file is meant to hold."""

    extractor: dict[str, Any]
    layout: Layout
    rows: int
    images: bytes  # a digest of the images' ids and sizes, as a finished file holds it

    def row_bytes(self, name: str) -> int:
        shape, dtype = self.layout[name]
        return math.prod(shape) * np.dtype(dtype).itemsize

    @property
    def bytes(self) -> int:
        return self.rows * sum(map(self.row_bytes, self.layout))

    def describes(self, path: Path) -> bool:
        try:
            with h5py.File(path, "r") as file:
                extractor = json.loads(file.attrs["extractor"])
                return extractor == self.extractor and len(file["features"]) == self.rows
        except OSError, KeyError, ValueError:
            return False


def partial_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.partial")


def is_extracted(path: Path) -> bool:
    """Whether `mmdial extract` wrote this file, with whatever settings."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return {"kind", "precision"} <= set(json.loads(file.attrs["extractor"]))
    except OSError, KeyError, ValueError, TypeError:
        return False


class ResumableFile:
    """`OUT.partial`, picked up where it was left, and renamed to `OUT` by `finish`."""

    def __init__(self, out: Path, header: Header) -> None:
        self._out, self._header, self._path = out, header, partial_path(out)
        self._journal_path = out.with_name(f"{out.name}.journal")
        if not header.describes(self._path):
            self._journal_path.unlink(missing_ok=True)
            _lay_out(self._path, header)
        with h5py.File(self._path, "r") as file:
            self._offsets = {name: file[name].id.get_offset() for name in file}

    def __enter__(self) -> ResumableFile:
        self._data = self._path.open("r+b")
        self._journal = self._journal_path.open("a+b")
        self._journal.truncate(self._journal.tell() // _RECORD.size * _RECORD.size)
        return self

    def __exit__(self, *_: object) -> None:
        with self._data, self._journal:
            pass

    def finished_rows(self) -> dict[int, Record]:
        records = map(Record._make, _RECORD.iter_unpack(self._journal_path.read_bytes()))
        return {record.row: record for record in records}

    def write(self, row: int, arrays: Mapping[str, np.ndarray]) -> None:
        """Write consecutive rows, starting at `row`, of the datasets given."""
        for name, array in arrays.items():
            self._seek(name, row)
            self._data.write(np.asarray(array, self._header.layout[name][1]).tobytes())

    def copy(self, names: Layout, source: int | None, row: int) -> None:
        """Fill a row of the named datasets from another row, or with zeros for None."""
        for name in names:
            size = self._header.row_bytes(name)
            if source is not None:
                self._seek(name, source)
            content = bytes(size) if source is None else self._data.read(size)
            self._seek(name, row)
            self._data.write(content)

    def commit(self, records: list[Record]) -> None:
        """Note these rows as finished, once their bytes are safely on the disk."""
        if DIGESTS in self._offsets:
            for record in records:
                self.write(record.row, {DIGESTS: np.array([stored_digest(record.digest)], "<u8")})
        self._data.flush()
        os.fsync(self._data.fileno())
        self._journal.write(b"".join(_RECORD.pack(*record) for record in records))
        self._journal.flush()

    def finish(self) -> None:
        """Give the file its final name. Call it after the `with` block."""
        with writing_hdf5(self._path, "r+") as file:  # in place, like a row
            file.attrs.modify("images", np.bytes_(self._header.images))
        self._path.touch()
        self._path.replace(self._out)
        self._journal_path.unlink()

    def _seek(self, name: str, row: int) -> None:
        self._data.seek(self._offsets[name] + row * self._header.row_bytes(name))


def _lay_out(path: Path, header: Header) -> None:
    """Place every dataset, in one piece each, without writing it: the file is sparse."""
    with atomic_file(path) as temporary, writing_hdf5(temporary) as file:
        file.attrs["extractor"] = json.dumps(header.extractor)
        file.attrs["images"] = np.bytes_(header.images)
        for name, (shape, dtype) in header.layout.items():
            creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            file.create_dataset(
                name, (header.rows, *shape), dtype, dcpl=creation, fill_time="never"
            )
