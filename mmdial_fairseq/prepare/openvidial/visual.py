"""Finding a split's feature files in RAW, and checking them against its text."""

import re
from pathlib import Path

import h5py

from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.data.manifest import DEFAULT_SET
from mmdial_fairseq.data.openvidial.directory import KINDS, turn_rows
from mmdial_fairseq.data.openvidial.headerless import find_headerless, open_headerless
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.openvidial.raw import RawSplit
from mmdial_fairseq.vision.image_lists import IMAGE_SUFFIXES, changed_image

_SHAPES = {"features": ("turns", "width"), "objects": ("turns", "objects", "width")}


def find_features(raw: Path, stem: str, split: RawSplit) -> dict[str, dict[str, FeatureFile]]:
    """Feature set -> input -> file."""
    pattern = re.compile(rf"{re.escape(stem)}\.({'|'.join(KINDS)})(?:\.(.+))?\.(?i:npy|h5|hdf5)")
    found: dict[str, dict[str, FeatureFile]] = {}

    def add(name: str, kind: str, file: FeatureFile) -> None:
        other = found.setdefault(name, {}).setdefault(kind, file)
        if other is not file:
            raise InputError(
                f"{other.path} and {file.path.name} both hold the {kind} of '{stem}'. Remove one, "
                f"or make it a named set, as in {stem}.{kind}.NAME{other.path.suffix}."
            )

    for path in sorted(raw.iterdir()):
        if match := pattern.fullmatch(path.name):
            kind, name = match[1], match[2] or DEFAULT_SET
            file = _open(path, kind, split)
            _require_its_images(file, raw / f"{stem}_images")
            add(name, kind, file)
            if kind == "objects" and _has_boxes(file):
                add(name, "boxes", FeatureFile.open(path, "boxes"))
    for kind in KINDS:
        if headerless := find_headerless(raw, stem, kind):
            add(DEFAULT_SET, kind, open_headerless(headerless, kind, len(split.ids)))
    return found


def _open(path: Path, kind: str, split: RawSplit) -> FeatureFile:
    file = FeatureFile.open(path, kind, "features")
    if len(file.shape) != len(_SHAPES[kind]) or 0 in file.shape[1:]:
        raise InputError(
            f"{path}: its shape is {file.shape}, but {kind} are ({', '.join(_SHAPES[kind])})."
        )
    # Blank lines at the end of the text that no episode uses need no rows.
    if (
        len(file) > len(split.lines)
        or split.ids.max() >= len(file)
        or any(line.strip() for line in split.lines[len(file) :])
    ):
        raise InputError(
            f"{path}: it has {len(file):,} rows, but {split.path.name} has {len(split.lines):,} "
            "turns. Row i belongs to line i: check that the file is whole and of this split."
        )
    return file


def _require_its_images(file: FeatureFile, folder: Path) -> None:
    """`mmdial extract` notes each row's image. Compare a sample, as far as RAW still has them."""
    if not file.dataset:
        return
    turns = turn_rows(file).argsort()

    def image_of(row: int) -> Path | None:
        paths = (folder / f"{turns[row]}{suffix}" for suffix in IMAGE_SUFFIXES)
        return next((path for path in paths if path.is_file()), None)

    if image := changed_image(file.path, image_of):
        raise InputError(
            f"{file.path} was extracted from another image than {image}. It is of another split, "
            "or the images have changed: run `mmdial extract` with --overwrite."
        )


def _has_boxes(file: FeatureFile) -> bool:
    if not file.dataset:
        return False
    with h5py.File(file.path, "r", locking=False) as held:
        return "boxes" in held and held["boxes"].shape == (*file.shape[:2], 4)
