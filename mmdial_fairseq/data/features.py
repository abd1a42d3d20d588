"""The one feature store: an array on disk with a row for each image, never loaded whole."""

import json
import math
import os
import zlib
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np
from numpy.lib.format import open_memmap

from mmdial_fairseq.errors import InputError

MAX_REGIONS = 256
FLOAT16_MAX = float(np.finfo(np.float16).max)
ID_COLUMNS = ("image_id", "image_ids")
_SAMPLED_BLOCKS = 256


class FeatureStore(Protocol):
    """What datasets ask of features, whether they are in a file or in memory."""

    def read(self, rows: np.ndarray, limit: int | None = None) -> np.ndarray:
        """Those rows in that order, with at most `limit` regions each. Zeros mean missing."""


@dataclass(frozen=True)
class FeatureArray:
    """Features that are already in memory."""

    values: np.ndarray

    def read(self, rows: np.ndarray, limit: int | None = None) -> np.ndarray:
        return self.values[rows][_regions(self.values.ndim, limit)]


@dataclass(frozen=True)
class Reindexed:
    """A store whose row i is row `rows[i]` of another."""

    store: FeatureStore
    rows: np.ndarray

    def read(self, rows: np.ndarray, limit: int | None = None) -> np.ndarray:
        return self.store.read(self.rows[rows], limit)


@dataclass(frozen=True)
class FeatureFile:
    """A .npy file, a dataset of an HDF5 file, or a raw array with no header.

    Shapes are (N, D), (N, K, D) or, for pairs of regions, (N, K, K, D), which may be stored as
    (N, K * K, D). The file is opened for each `read`, so this survives forks and pickling, and its
    pages never pile up in the process.
    """

    path: Path
    shape: tuple[int, ...]
    dtype: str
    dataset: str | None = None  # its name in an HDF5 file
    mask: Path | None = None  # raw booleans (N, K) that mark the real regions
    extractor: dict[str, Any] = field(default_factory=dict)
    # As prepared: a number of blocks, their checksum, and that of the mask or the image ids.
    fingerprint: tuple[int, ...] = ()

    @classmethod
    def open(cls, path: Path, *datasets: str) -> FeatureFile:
        """Describe a .npy file, or the first of `datasets` that an HDF5 file has."""
        with _naming_faults(path):
            if path.suffix.lower() == ".npy":
                array = open_memmap(path, "r")
                found = cls(path, array.shape, array.dtype.str)
            else:
                with h5py.File(path, "r", locking=False) as file:
                    name = _choose_dataset(path, file, datasets or ("features",))
                    extractor = parse_extractor(file.attrs.get("extractor", "{}"))
                    found = cls(path, file[name].shape, file[name].dtype.str, name, None, extractor)
        if found.dataset == "relations" and len(found.shape) == 3:
            images, pairs, width = found.shape
            if (side := math.isqrt(pairs)) ** 2 == pairs:
                found = replace(found, shape=(images, side, side, width))
        if np.dtype(found.dtype).kind not in "fiu":
            raise InputError(f"{path}: it holds {np.dtype(found.dtype)}, but features are numbers.")
        if max(found.shape[1:-1], default=0) > MAX_REGIONS:
            raise InputError(
                f"{path}: its shape {found.shape} has over {MAX_REGIONS} regions an image. "
                "Regions come before the width, as in (images, regions, width)."
            )
        return found

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def width(self) -> int:
        return self.shape[-1]

    def read(self, rows: np.ndarray, limit: int | None = None) -> np.ndarray:
        """Those rows, as float16 if they are stored so and otherwise as float32."""
        regions = _regions(len(self.shape), limit)[1:]
        shape = np.broadcast_to(0, self.shape[1:])[regions].shape
        half = np.dtype(self.dtype).kind == "f" and np.dtype(self.dtype).itemsize == 2
        values = np.empty((len(rows), *shape), np.float16 if half else np.float32)
        with self._array() as array, np.errstate(over="ignore"):
            if isinstance(array, np.ndarray) and array.ndim == 2:
                values[:] = array[rows]
            elif array.ndim < len(self.shape):
                for position in np.argsort(rows):
                    values[position] = array[rows[position]].reshape(self.shape[1:])[regions]
            else:
                for position in np.argsort(rows):
                    values[position] = array[(rows[position], *regions)]
        if self.mask:
            real = np.memmap(self.mask, np.bool_, "r", shape=self.shape[:2])
            values[~real[rows, :limit]] = 0
        self._refuse_overflow(values, rows)
        return values

    def fingerprinted(self) -> FeatureFile:
        """With an identity that costs 16 MB of reading at any size, and that any copy shares."""
        blocks = min(_SAMPLED_BLOCKS, math.ceil(self.path.stat().st_size / BLOCK))
        return replace(self, fingerprint=self._fingerprint(blocks))

    def verify(self) -> None:
        """Refuse a file that has gone, or is not the one that was prepared."""
        with self._array():
            now = self.open(self.path, self.dataset).extractor if self.dataset else {}
        if difference := extractor_difference(now, self.extractor):
            raise InputError(
                f"{self.path}: it was made with {difference[0]}, but with {difference[1]} when "
                "DATA was prepared. Restore the file, or run `mmdial prepare` again."
            )
        then = self.fingerprint
        if then and self._fingerprint(then[0])[: len(then)] != then:
            raise InputError(
                f"{self.path}: it is not the file that DATA was prepared with. Restore that file "
                "or, if this one belongs to the same dialogs, run `mmdial prepare` again with it."
            )

    def _fingerprint(self, blocks: int) -> tuple[int, ...]:
        if self.dataset:
            ids = read_column(self.path, *ID_COLUMNS)
            extra = zlib.crc32(
                repr(ids.tolist()).encode() if ids.dtype.hasobject else ids.tobytes()
            )
        else:
            extra = sampled_checksum(self.mask, blocks) if self.mask else 0
        return blocks, sampled_checksum(self.path, blocks), extra

    @contextmanager
    def _array(self) -> Iterator[Any]:
        with _naming_faults(self.path):
            if self.dataset:
                with h5py.File(self.path, "r", locking=False) as file:
                    yield _mapped(self.path, self._unchanged(file[self.dataset]))
            elif self.path.suffix.lower() == ".npy":
                yield np.asarray(self._unchanged(open_memmap(self.path, "r")))
            else:
                yield np.asarray(np.memmap(self.path, self.dtype, "r", shape=self.shape))

    def _unchanged(self, array: Any) -> Any:
        flat = (len(self), math.prod(self.shape[1:-1]), self.width)
        if array.shape != self.shape and not (len(self.shape) == 4 and array.shape == flat):
            raise InputError(
                f"{self.path}: its shape is {array.shape}, but was {self.shape} when DATA was "
                "prepared. Restore the file, or run `mmdial prepare` again."
            )
        return array

    def _refuse_overflow(self, values: np.ndarray, rows: np.ndarray) -> None:
        flat = values.reshape(len(rows), math.prod(values.shape[1:]))
        if flat.dtype == np.float16:  # numpy is slow on float16: compare its bits with infinity's
            fine = (flat.view(np.uint16) & 0x7FFF).max(1, initial=0) < 0x7C00
        else:
            fine = np.maximum(flat.max(1, initial=0), -flat.min(1, initial=0)) <= FLOAT16_MAX
        if not fine.all():
            raise InputError(
                f"{self.path}, row {rows[fine.argmin()]}: it holds NaN, infinity or a value beyond "
                f"±{FLOAT16_MAX:.0f}. Extract that row again, or zero it to mark it as missing."
            )


def read_column(path: Path, *names: str) -> np.ndarray:
    """A dataset with one value an image, under the first of these names that the file has."""
    with _naming_faults(path), h5py.File(path, "r", locking=False) as file:
        return np.atleast_1d(next((file[name][()] for name in names if name in file), []))


def stored_ids(path: Path) -> np.ndarray:
    try:
        return read_column(path, *ID_COLUMNS).ravel().astype(np.int64)
    except ValueError:
        raise InputError(f"{path}: its `image_id` must hold whole numbers.") from None


def rows_of(path: Path, image_ids: Sequence[int] | np.ndarray) -> np.ndarray:
    """The row of each of these images in an HDF5 file."""
    row_of = {image_id: row for row, image_id in enumerate(stored_ids(path).tolist())}
    require_images(path, row_of, image_ids)
    return np.array([row_of[image_id] for image_id in np.asarray(image_ids).tolist()])


def require_images(
    path: Path | str, held: Container[int], wanted: Sequence[int] | np.ndarray
) -> None:
    if missing := [image_id for image_id in np.asarray(wanted).tolist() if image_id not in held]:
        none = len(missing) == len(wanted)
        raise InputError(
            f"{path}: it has no features for {len(missing):,} of the split's {len(wanted):,} "
            f"images: {', '.join(map(str, missing[:5]))}{', ...' * (len(missing) > 5)}. "
            + ("Is it another split's file?" if none else "Extract them, or leave them out.")
        )


def require_float16_range(values: np.ndarray, what: str) -> None:
    """For features that are not in a `FeatureFile`, which checks its own."""
    if not np.abs(values).max(initial=0) <= FLOAT16_MAX:
        raise InputError(f"{what} hold NaN or a value beyond ±{FLOAT16_MAX:.0f}.")


def _regions(ndim: int, limit: int | None) -> tuple[slice, ...]:
    return (slice(None), *[slice(limit)] * (ndim - 2))


def _mapped(path: Path, dataset: h5py.Dataset) -> Any:
    """A contiguous dataset as a memory map, which is many times quicker to index."""
    offset = dataset.id.get_offset() if dataset.id.get_storage_size() else None
    if offset is None:
        return dataset
    return np.asarray(np.memmap(path, dataset.dtype, "r", offset, dataset.shape))


def _choose_dataset(path: Path, file: h5py.File, names: tuple[str, ...]) -> str:
    held = [name for name in file if isinstance(file[name], h5py.Dataset)]
    for name in names:
        if name in held:
            return name
    if len(held) == 1 and "features" in names:
        return held[0]
    raise InputError(f"{path}: expected a dataset named '{names[0]}', but found {held}.")


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    if not os.path.isfile(path):
        raise InputError(
            f"{path}: this feature file is missing. Features are read where they lie: put it "
            "back, or run `mmdial prepare` again."
        )
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, EOFError, KeyError) as error:
        cause = "empty" if path.stat().st_size == 0 else f"cut off or not an array ({error})"
        raise InputError(
            f"{path}: this feature file is {cause}. Copy or extract it again."
        ) from None


BLOCK = 2**16  # bytes


def sampled_checksum(path: Path, blocks: int) -> int:
    """The CRC-32 of that many blocks, spread evenly over the file."""
    size, checksum = path.stat().st_size, 0
    with path.open("rb") as file:
        for block in range(blocks):
            file.seek(size * block // blocks)
            checksum = zlib.crc32(file.read(BLOCK), checksum)
    return checksum


@contextmanager
def writing_hdf5(path: Path, mode: str = "w") -> Iterator[h5py.File]:
    """On a full disk, h5py fails again as it closes. This keeps the first error, which says why."""
    file = h5py.File(path, mode)
    try:
        yield file
    except BaseException:
        with suppress(RuntimeError, OSError):
            file.close()
        raise
    file.close()


_DECISIVE = {
    "name": "",
    "backbone": "--backbone ",
    "grid_size": "--grid-size ",
    "relations_digest": "the relation encoder ",
}


def parse_extractor(attribute: str | bytes) -> dict[str, Any]:
    text = attribute.decode() if isinstance(attribute, bytes) else str(attribute)
    return json.loads(text) if text.startswith("{") else {"name": text}


def extractor_difference(one: dict[str, Any], other: dict[str, Any]) -> tuple[str, str] | None:
    """Each side of the first setting that makes two extractors' vectors mean different things."""
    for key, label in _DECISIVE.items():
        if one.get(key) and other.get(key) and one[key] != other[key]:
            return f"{label}{one[key]}", f"{label}{other[key]}"
    return None
