"""Converts bottom-up attention's TSV into a region h5."""

import base64
import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.console import track
from mmdial_fairseq.data.features import (
    MAX_REGIONS,
    require_float16_range,
    require_images,
    writing_hdf5,
)
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.visdial.fields import whole, within
from mmdial_fairseq.reading import open_text

COLUMNS = ("image_id", "image_w", "image_h", "num_boxes", "boxes", "features")


def is_tsv(path: Path) -> bool:
    return bool(re.search(r"\.tsv(\.\d+)?$", path.name, re.IGNORECASE))


def with_parts(path: Path) -> list[Path]:
    """`X.tsv`, if there is none, stands for `X.tsv.0`, `X.tsv.1` and so on."""
    parts = sorted(filter(is_tsv, path.parent.glob(f"{glob.escape(path.name)}.*")))
    return parts if parts and not path.exists() else [path]


def convert_tsv(sources: Sequence[Path], target: Path, image_ids: NDArray[np.int64]) -> None:
    """Write the rows of these images, each padded with zeros to the most regions that one has."""
    rows = {image_id: row for row, image_id in enumerate(dict.fromkeys(image_ids.tolist()))}
    heads: dict[int, list[int]] = {}
    first: dict[int, tuple[str, int]] = {}
    for place, head, fields in _lines(sources, "Reading"):
        if head[0] in rows:
            heads[head[0]] = head
            other, content = first.setdefault(head[0], (place, hash(tuple(fields))))
            if content != hash(tuple(fields)):
                raise InputError(
                    f"{other} and {place} are both of image {head[0]}, and differ. Keep one."
                )
    require_images(" + ".join(map(str, sources)), heads, image_ids)
    most = max(1, *(head[3] for head in heads.values()))
    with writing_hdf5(target) as file:
        for column, name in enumerate(COLUMNS[:3]):
            file[name] = [heads[image_id][column] for image_id in rows]
        file.create_dataset("boxes", (len(rows), most, 4), np.float32, fillvalue=0)
        for place, (image_id, _, _, count), (boxes, features) in _lines(sources, "Converting"):
            if image_id in rows and count:
                with within(place):
                    vectors = _decode(features, count, "features")
                    if "features" not in file:
                        file.create_dataset(
                            "features", (len(rows), most, vectors.shape[1]), np.float16, fillvalue=0
                        )
                    _put(file["boxes"], rows[image_id], _decode(boxes, count, "boxes"))
                    _put(file["features"], rows[image_id], vectors)


def _lines(paths: Sequence[Path], verb: str) -> Iterator[tuple[str, list[int], list[str]]]:
    return (line for path in paths for line in _lines_of(path, verb))


def _lines_of(path: Path, verb: str) -> Iterator[tuple[str, list[int], list[str]]]:
    with open_text(path) as file:
        for number, line in enumerate(track(file, f"{verb} {path.name}"), 1):
            fields, place = line.rstrip("\n").split("\t"), f"{path}, line {number}"
            if not line.strip() or (number == 1 and fields[0] == COLUMNS[0]):
                continue
            with within(place):
                if len(fields) != len(COLUMNS):
                    raise InputError(
                        f"expected {len(COLUMNS)} fields between tabs ({', '.join(COLUMNS)}), "
                        f"found {len(fields)}. Is the file cut off?"
                    )
                head = [whole(text, name) for text, name in zip(fields[:3], COLUMNS, strict=False)]
                head.append(whole(fields[3], "num_boxes", stop=MAX_REGIONS + 1))
            yield place, head, fields[4:]


def _decode(field: str, count: int, name: str) -> NDArray[np.float32]:
    field = field[2:-1] if field.startswith("b'") else field  # their script, run on Python 3
    try:
        values = np.frombuffer(base64.b64decode(field), np.float32).reshape(count, -1)
    except ValueError:
        raise InputError(
            f"its {name} are not base64 of {count} float32 rows. Is the file cut off?"
        ) from None
    if not values.size:
        raise InputError(f"its {name} are empty. Is the file cut off?")
    require_float16_range(values, f"its {name}")
    return values


def _put(dataset: h5py.Dataset, row: int, values: NDArray[np.float32]) -> None:
    if values.shape[1] != dataset.shape[2]:
        raise InputError(
            f"its {dataset.name[1:]} are {values.shape[1]} wide, not {dataset.shape[2]}. "
            "Is the file cut off?"
        )
    dataset[row, : len(values)] = values.astype(dataset.dtype)
