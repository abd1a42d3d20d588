"""Features of the right shape that cannot be a split's own: all zeros, or another split's rows."""

import hashlib
import math
from collections.abc import Callable, Sequence

import numpy as np

from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.data.manifest import SPLIT_ALIASES, Manifest
from mmdial_fairseq.errors import InputError

_HELD_APART = ("train", "valid", "test")  # another split may be, say, a translation of test
_COMPARED = 2**22  # values of a file; a larger one is sampled
_SEARCHED = 2**27  # values among which one must not be zero
_CONVINCING = 4  # different rows; fewer may coincide
_DIGEST = 8  # bytes

type Subjects = Callable[[str, FeatureFile, np.ndarray], Sequence[object]]
"""Given a split, its file and some rows: what each is of (a text, an image id), or None."""


def require_own_rows(
    manifest: Manifest, split: str, file: FeatureFile, rows: np.ndarray, subjects: Subjects
) -> None:
    """Refuse a split's file if the `rows` that it uses are all zeros, or if it is a copy."""
    if file.dataset == "boxes":
        return
    searched = _spread(rows, file, _SEARCHED)
    step = max(1, len(searched) // 256)
    if not any(file.read(searched[i : i + step]).any() for i in range(0, len(searched), step)):
        raise InputError(
            f"{file.path}: the rows of split '{split}' are all zeros, which means that it has no "
            "images. Extract them again, or prepare the split without this file."
        )
    for other_split, other in _possible_originals(manifest, split, file):
        try:
            mine, theirs = _copied_rows(file, other)
            if not len(mine):
                continue
            other.verify()
            pairs = subjects(split, file, mine), subjects(other_split, other, theirs)
        except InputError:  # a fault of its own, which is named when it is read
            continue
        differ = [a != b for a, b in zip(*pairs, strict=True) if None not in (a, b)]
        if 2 * sum(differ) > len(differ):  # otherwise the dialogs were copied with their features
            raise InputError(
                f"{file.path}: its rows are a copy of those of split '{other_split}', in "
                f"{other.path.name}. Give '{split}' its own features, and prepare it again."
            )


def _possible_originals(
    manifest: Manifest, split: str, file: FeatureFile
) -> list[tuple[str, FeatureFile]]:
    """The files that this one could be cut from. Of two that are equal, train's is believed."""
    names = [name for name in manifest.splits if SPLIT_ALIASES.get(name, name) in _HELD_APART]
    return [
        (name, other)
        for name in names
        if name != split and split in names
        for files in manifest.splits[name].features.values()
        for other in files.values()
        if other.shape[1:] == file.shape[1:] and len(other) >= len(file) + (split == "train")
    ]


def _copied_rows(file: FeatureFile, other: FeatureFile) -> tuple[np.ndarray, np.ndarray]:
    """Rows of `file` and their originals, if all of it is taken from `other`. Otherwise none.

    Splits may show the same pictures. They do not show them in the same order, and those that
    never show a picture twice do not share all of theirs.
    """
    rows = _spread(np.arange(len(file)), file, _COMPARED)
    mine, nothing = _digests(file, rows), (rows[:0], rows[:0])
    if len(set(mine)) < _CONVINCING:
        return nothing
    if len(other) > _affordable(other, _COMPARED):
        for start in (0, len(other) - len(file)):
            if _digests(other, start + rows) == mine:
                return rows, start + rows
        return nothing
    theirs = _digests(other, np.arange(len(other)))
    if (found := b"".join(theirs).find(b"".join(mine))) >= 0:
        return rows, found // _DIGEST + rows
    row_of = {digest: row for row, digest in enumerate(theirs)}
    if len(row_of) == len(theirs) and len(row_of.keys() & mine) == len(mine):
        return rows, np.array([row_of[digest] for digest in mine])
    return nothing


def _affordable(file: FeatureFile, values: int) -> int:
    """How many rows hold that many values. A narrow row costs as much as one of 256."""
    return max(2 * _CONVINCING, values // max(256, math.prod(file.shape[1:])))


def _spread(rows: np.ndarray, file: FeatureFile, values: int) -> np.ndarray:
    """All of `rows` if they hold no more than that many values, or else a sample that does."""
    count = _affordable(file, values)
    if len(rows) <= count:
        return rows
    stretches = min(count, 128)  # a disk is slow to seek
    length = count // stretches
    starts = np.linspace(0, len(rows) - length, stretches).astype(int)
    return rows[np.unique(starts[:, None] + np.arange(length))]


def _digests(file: FeatureFile, rows: np.ndarray) -> list[bytes]:
    """As float16, which is what --copy-features keeps of a row."""
    values = file.read(rows).astype(np.float16)
    return [hashlib.blake2b(row.tobytes(), digest_size=_DIGEST).digest() for row in values]
