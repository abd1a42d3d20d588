"""The regions of each dialog's image, found by image id in files that stay where they are."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.features import ID_COLUMNS, FeatureFile, read_column
from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.misplaced import require_own_rows
from mmdial_fairseq.errors import InputError

Regions = Mapping[str, NDArray]  # any of objects (N, D), boxes (N, 4) and relations (N, N, width)


class RegionFiles:
    def __init__(self, files: Mapping[str, FeatureFile], image_ids: NDArray[np.int64]) -> None:
        """`files` holds any of objects, boxes and relations."""
        self.files = files
        self.rows = {name: rows_of(file.path, image_ids) for name, file in files.items()}

    def read(self, dialogs: NDArray[np.int64]) -> list[Regions]:
        """Each image's arrays, without the padding that follows its last region."""
        arrays = {name: file.read(self.rows[name][dialogs]) for name, file in self.files.items()}
        return [_trimmed({name: arrays[name][i] for name in arrays}) for i in range(len(dialogs))]


def split_regions(
    manifest: Manifest, split: str, files: Mapping[str, FeatureFile], image_ids: NDArray[np.int64]
) -> RegionFiles:
    """The regions of all of a split's dialogs, which must be its own."""

    def subjects(_: str, file: FeatureFile, rows: NDArray[np.int64]) -> list[int]:
        return stored_ids(file.path)[rows].tolist()

    regions = RegionFiles(files, image_ids)
    for name, file in files.items():
        require_own_rows(manifest, manifest.split_name(split), file, regions.rows[name], subjects)
    return regions


def _trimmed(regions: Regions) -> Regions:
    if "objects" not in regions:
        return regions
    real = slice(np.flatnonzero(regions["objects"].any(axis=1)).max(initial=-1) + 1)
    return {name: values[(real,) * (values.ndim - 1)] for name, values in regions.items()}


def stored_ids(path: Path) -> NDArray[np.int64]:
    try:
        return read_column(path, *ID_COLUMNS).ravel().astype(np.int64)
    except ValueError:
        raise InputError(f"{path}: its `image_id` must hold whole numbers.") from None


def rows_of(path: Path, image_ids: NDArray[np.int64]) -> NDArray[np.int64]:
    row_of = {image_id: row for row, image_id in enumerate(stored_ids(path).tolist())}
    missing = [image_id for image_id in image_ids.tolist() if image_id not in row_of]
    if missing:
        raise no_features(path, missing, len(image_ids))
    return np.array([row_of[image_id] for image_id in image_ids.tolist()])


def no_features(path: Path, missing: list[int], dialogs: int) -> InputError:
    cure = (
        "Is it another split's file?"
        if len(missing) == dialogs
        else "Extract them, or remove those dialogs."
    )
    return InputError(
        f"{path}: it has no features for {len(missing):,} of the {dialogs:,} dialogs' images: "
        f"{', '.join(map(str, missing[:5]))}{', ...' * (len(missing) > 5)}. {cure}"
    )
