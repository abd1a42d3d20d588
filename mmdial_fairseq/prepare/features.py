"""Checking users' feature files, and copying them for fast random reads."""

import json
import math
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmdial_fairseq.console import track
from mmdial_fairseq.data.features import (
    ID_COLUMNS,
    FeatureFile,
    extractor_difference,
    read_column,
    writing_hdf5,
)
from mmdial_fairseq.data.manifest import Split
from mmdial_fairseq.errors import InputError

_BLOCK = 2**24  # values read at a time
_SMALL = 2**27  # values up to which `prepare` reads a whole file to check it


def blocks(file: FeatureFile, rows: np.ndarray | None = None) -> list[np.ndarray]:
    """Row numbers, all of them by default, in pieces that are small in memory."""
    rows = np.arange(len(file)) if rows is None else rows
    step = max(1, _BLOCK // max(1, math.prod(file.shape[1:])))
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def read_blocks(file: FeatureFile, verb: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for rows in track(blocks(file), f"{verb} {file.path.name}"):
        yield rows, file.read(rows)


def check_values(file: FeatureFile) -> None:
    """Refuse NaN and overflow now if the file is small. Otherwise a row is checked when read."""
    if math.prod(file.shape) <= _SMALL:
        for rows in blocks(file):
            file.read(rows)


def require_alike(splits: dict[str, Split]) -> None:
    """Refuse splits whose features cannot feed one model."""
    first: dict[tuple[str, str], FeatureFile] = {}
    for split in splits.values():
        for name, files in split.features.items():
            for kind, file in files.items():
                other = first.setdefault((name, kind), file)
                if other.width != file.width:
                    raise InputError(
                        f"{file.path}: its {kind} are {file.width} wide, but those of "
                        f"{other.path.name} are {other.width}. One is cut off, of another split "
                        "or from another extractor. Copy or extract it again."
                    )
                if difference := extractor_difference(file.extractor, other.extractor):
                    raise InputError(
                        f"{file.path}: its {kind} come from {difference[0]}, but those of "
                        f"{other.path.name} from {difference[1]}. Extract both in the same way."
                    )


def copy_features(file: FeatureFile, path: Path) -> FeatureFile:
    """Write a contiguous float16 copy, in which a row is one read, and describe it."""
    import torch  # its float16 is many times quicker than numpy's, but it is slow to import

    needed, free = 2 * math.prod(file.shape), shutil.disk_usage(path.parent).free
    if needed > free:
        raise InputError(
            f"{file.path}: its copy needs {needed / 1e9:.1f} GB, but {path.parent} has "
            f"{free / 1e9:.1f} GB free. Make room, or leave out --copy-features."
        )
    with writing_hdf5(path) as copy:
        copy.attrs["extractor"] = json.dumps(file.extractor)
        if file.dataset and (ids := read_column(file.path, *ID_COLUMNS)).size:
            copy["image_id"] = ids
        dataset = copy.create_dataset("features", file.shape, np.float16)
        for rows, values in read_blocks(file, "Copying"):
            dataset[rows[0] : rows[-1] + 1] = torch.from_numpy(values).half().numpy()
    return replace(file, path=path, dtype="<f2", dataset="features", mask=None)
