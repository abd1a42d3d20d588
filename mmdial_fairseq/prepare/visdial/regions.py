"""Describes a split's region file for the manifest, converting or copying it where needed."""

from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.features import (
    ID_COLUMNS,
    FeatureFile,
    read_column,
    rows_of,
    stored_ids,
    writing_hdf5,
)
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.features import check_values, copy_features
from mmdial_fairseq.prepare.visdial.bottom_up import convert_tsv, is_tsv, with_parts
from mmdial_fairseq.prepare.visdial.joining import SMALL_DATASETS, join_files


def prepare_regions(
    given: Path | Sequence[Path], image_ids: NDArray[np.int64], folder: Path, *, copy: bool
) -> dict[str, FeatureFile]:
    """The objects, and any boxes and relations. `folder` takes whatever has to be written."""
    paths = [given] if isinstance(given, Path) else given
    sources = list(dict.fromkeys(part for path in paths for part in with_parts(path)))
    if any(map(is_tsv, sources)):
        if other := next((path for path in sources if not is_tsv(path)), None):
            raise InputError(f"{other}: a split's --features are all .tsv, or all HDF5.")
        folder.mkdir()
        convert_tsv(sources, folder / "objects.h5", image_ids)
        return _describe(folder / "objects.h5")
    parts = [_describe(source) for source in sources]
    for files in parts:
        _refuse_rival_rows(files["objects"], image_ids)
    if len(parts) > 1:
        folder.mkdir()
        join_files(parts, folder / "objects.h5", image_ids)
        return _describe(folder / "objects.h5")
    (files,) = parts
    rows_of(files["objects"].path, image_ids)
    if copy:
        folder.mkdir()
        return _copy(files, folder)
    for file in files.values():
        check_values(file)
    return files


def _describe(path: Path) -> dict[str, FeatureFile]:
    objects = FeatureFile.open(path, "features")
    if objects.dataset is None or len(objects.shape) != 3:
        raise InputError(
            f"{path}: expected HDF5 with `features` as (images, regions, width), or bottom-up "
            f"attention's .tsv; found shape {objects.shape}. `mmdial extract` makes one."
        )
    images, regions, _ = objects.shape
    ids = read_column(path, *ID_COLUMNS)
    if ids.size != images or (ids.dtype.kind == "f" and (ids % 1).any()):
        raise InputError(
            f"{path}: expected a dataset `image_id` with a whole number for each of its "
            f"{images:,} images."
        )
    with h5py.File(path, "r", locking=False) as file:
        others = {
            name: FeatureFile.open(path, name) for name in ("boxes", "relations") if name in file
        }
    for name, other in others.items():
        expected = (
            (images, regions, 4) if name == "boxes" else (images, regions, regions, other.width)
        )
        if other.shape != expected:
            raise InputError(
                f"{path}: `{name}` has shape {other.shape}, but beside `features` of "
                f"{objects.shape} it must be {expected}."
            )
    return {"objects": objects, **others}


def _refuse_rival_rows(objects: FeatureFile, image_ids: NDArray[np.int64]) -> None:
    stored = stored_ids(objects.path)
    ids, counts = np.unique(stored, return_counts=True)
    for image_id in np.intersect1d(ids[counts > 1], image_ids):
        rows = np.flatnonzero(stored == image_id)
        values = objects.read(rows)
        if (values != values[0]).any():
            raise InputError(
                f"{objects.path}: rows {rows[0]} and {rows[-1]} are both of image {image_id}, "
                "and differ. Keep one of them."
            )


def _copy(files: dict[str, FeatureFile], folder: Path) -> dict[str, FeatureFile]:
    copies = {
        name: copy_features(file, folder / f"{name}.h5")
        for name, file in files.items()
        if name != "boxes"
    }
    with h5py.File(files["objects"].path, "r", locking=False) as source:
        for copied in copies.values():
            with writing_hdf5(copied.path, "a") as target:
                for name in sorted(set(SMALL_DATASETS) & set(source)):
                    target[name] = source[name][()]
    if "boxes" in files:
        copies["boxes"] = FeatureFile.open(copies["objects"].path, "boxes")
        check_values(files["boxes"])
    return copies
