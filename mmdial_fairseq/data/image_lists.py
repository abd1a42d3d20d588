"""Finding the images of a split or a folder, in the order of the rows they will fill."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import ArrayLike

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reading import read_lines

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
WITHOUT_IMAGE = "without_image.txt"
"""In a split's image folder: the ids of the turns that are meant to have no image."""
DIGESTS = "image_digest"
"""In a feature file: a number for the content of each row's image, or 0 if that is unknown."""
_SAMPLED = 256  # images


@dataclass(frozen=True)
class ImageList:
    folder: Path
    names: list[str | None]
    """Each row's file in `folder`, or None for a row of zeros."""
    ids: list[int] | None = None
    """Each row's `image_id`, where rows are not turns."""


def turn_images(folder: Path, turns: int, *, allow_missing: bool) -> ImageList:
    """Row i is turn i's image, `i.jpg`."""
    by_id = _by_id(folder, r"^(\d+)$")
    if max(by_id, default=0) >= max(turns, 1):
        raise InputError(
            f"{folder / by_id[max(by_id)]} has no turn: the split has ids 0 to {turns - 1}. "
            "An image is named by its line in the text, counted from 0."
        )
    listed = folder / WITHOUT_IMAGE
    intended = {line.strip() for line in read_lines(listed)} if listed.exists() else set()
    missing = [f"{i}.jpg" for i in range(turns) if i not in by_id and str(i) not in intended]
    if missing and not allow_missing:
        raise InputError(
            f"{folder} lacks {len(missing)} image(s): {', '.join(missing[:10])}"
            f"{', ...' * (len(missing) > 10)}. Add them, or pass --skip-bad for rows of zeros."
        )
    return ImageList(folder, [by_id.get(turn) for turn in range(turns)])


def numbered_images(folder: Path) -> ImageList:
    """Every image, by the last number in its name: `COCO_val2014_000000000042.jpg` is 42."""
    by_id = dict(sorted(_by_id(folder, r"(?<!\d)(\d{1,18})\D*$", required=True).items()))
    if not by_id:
        raise InputError(f"{folder} holds no image ({' '.join(IMAGE_SUFFIXES)}).")
    return ImageList(folder, list(by_id.values()), list(by_id))


def image_digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def stored_digest(digest: bytes) -> int:
    return int.from_bytes(digest[:8])


def changed_image(
    features: Path, image_of: Callable[[int], Path | None], suspects: ArrayLike = ()
) -> Path | None:
    """An image that its row was not made from, in a sample of all rows or of the suspects."""
    with h5py.File(features, "r", locking=False) as file:
        digests = file[DIGESTS][:] if DIGESTS in file else np.zeros(0)
    known = np.flatnonzero(digests)
    groups = known, known[np.isin(known, suspects)]
    for row in np.union1d(*(rows[:: max(1, len(rows) // _SAMPLED)] for rows in groups)).tolist():
        path = image_of(row)
        if path and stored_digest(image_digest(path.read_bytes())) != int(digests[row]):
            return path
    return None


def _by_id(folder: Path, pattern: str, *, required: bool = False) -> dict[int, str]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Expected the images there.")
    by_id: dict[int, str] = {}
    for name in sorted(os.listdir(folder)):
        stem, suffix = os.path.splitext(name)
        if suffix.lower() not in IMAGE_SUFFIXES or name.startswith("."):
            continue
        number = re.search(pattern, stem)
        if not number and required:
            raise InputError(f"{folder / name}: expected the image's id in its name. Rename it.")
        if number and (first := by_id.setdefault(int(number[1]), name)) != name:
            raise InputError(f"{folder}: {first} and {name} have the same id. Keep one of them.")
    return by_id
