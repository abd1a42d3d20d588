"""The regions of each dialog's image, found by image id in files that stay where they are."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.feature_checks import require_own_rows
from mmdial_fairseq.data.features import FeatureFile, rows_of, stored_ids
from mmdial_fairseq.data.manifest import Manifest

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
