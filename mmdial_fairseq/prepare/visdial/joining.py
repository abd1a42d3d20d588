"""Joins the region h5 files of one split, such as COCO's train2014 and val2014, into one."""

import json
import math
import shutil
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.console import track
from mmdial_fairseq.data.features import (
    FeatureFile,
    extractor_difference,
    require_images,
    stored_ids,
    writing_hdf5,
)
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.features import blocks

SMALL_DATASETS = ("image_w", "image_h", "boxes", "labels")

Part = dict[str, FeatureFile]  # objects, and any boxes and relations


def join_files(parts: Sequence[Part], target: Path, image_ids: NDArray[np.int64]) -> None:
    """Write the rows of these images in float16, padded with zeros to the most regions."""
    for part in parts[1:]:
        _require_alike(parts[0], part)
    ids, rows = _choose_rows([part["objects"] for part in parts], image_ids)
    most = max(part["objects"].shape[1] for part in parts)
    shapes = {
        kind: (len(ids), *[most] * (len(file.shape) - 2), file.width)
        for kind, file in parts[0].items()
    }
    needed, free = 2 * sum(map(math.prod, shapes.values())), shutil.disk_usage(target.parent).free
    if needed > free:
        raise InputError(
            f"Joining the --features needs {needed / 1e9:.1f} GB, but {target.parent} has "
            f"{free / 1e9:.1f} GB free. Make room."
        )
    with writing_hdf5(target) as joined:
        joined.attrs["extractor"] = json.dumps(parts[0]["objects"].extractor)
        joined["image_id"] = ids
        for kind, shape in shapes.items():
            name, at = "features" if kind == "objects" else kind, 0
            dtype = np.float32 if kind == "boxes" else np.float16
            dataset = joined.create_dataset(name, shape, dtype, fillvalue=0)
            for part, chosen in zip(parts, rows, strict=True):
                for block in track(blocks(part[kind], chosen), f"Joining {part[kind].path.name}"):
                    values = part[kind].read(block).astype(dtype)
                    dataset[(slice(at, at + len(block)), *map(slice, values.shape[1:]))] = values
                    at += len(block)
        _join_small(parts, rows, joined, most)


def _require_alike(first: Part, other: Part) -> None:
    one, two = (", ".join(f"{k} {f.width} wide" for k, f in p.items()) for p in (first, other))
    extractors = first["objects"].extractor, other["objects"].extractor
    if difference := (one, two) if one != two else extractor_difference(*extractors):
        raise InputError(
            f"{first['objects'].path} has {difference[0]}, but {other['objects'].path} has "
            f"{difference[1]}. A split's files must be made in the same way."
        )


def _choose_rows(
    files: Sequence[FeatureFile], image_ids: NDArray[np.int64]
) -> tuple[list[int], list[NDArray[np.int64]]]:
    """The images in their new order, and the rows that each file gives."""
    wanted, rows = set(image_ids.tolist()), []
    held: dict[int, tuple[FeatureFile, int]] = {}
    for file in files:
        own = {id: row for row, id in enumerate(stored_ids(file.path).tolist()) if id in wanted}
        for id in sorted(own.keys() & held.keys()):
            other, row = held[id]
            if not np.array_equal(other.read(np.array([row])), file.read(np.array([own.pop(id)]))):
                raise InputError(
                    f"{other.path} and {file.path} both have image {id}, and differ. Keep one."
                )
        held |= {id: (file, row) for id, row in own.items()}
        rows.append(np.array(list(own.values()), np.int64))
    require_images(" + ".join(str(file.path) for file in files), held, image_ids)
    return list(held), rows


def _join_small(
    parts: Sequence[Part], rows: list[NDArray[np.int64]], joined: h5py.File, most: int
) -> None:
    """The images' sizes and the regions' labels, if every file has them."""
    for name in sorted(set(SMALL_DATASETS) - {"boxes"}):
        columns = []
        for part, chosen in zip(parts, rows, strict=True):
            with h5py.File(part["objects"].path, "r", locking=False) as file:
                if name in file:
                    columns.append(file[name][()][chosen])
        if len(columns) == len(parts):
            if name == "labels":
                pads = [((0, 0), (0, most - column.shape[1])) for column in columns]
                columns = [
                    np.pad(column.astype("S"), pad, constant_values=b"")
                    for column, pad in zip(columns, pads, strict=True)
                ]
            joined[name] = np.concatenate(columns)
