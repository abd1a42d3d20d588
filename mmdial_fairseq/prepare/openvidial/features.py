"""Finding a split's feature files in RAW, checking them against its text, and copying them."""

import re
from dataclasses import replace
from pathlib import Path

import h5py

from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.data.image_lists import IMAGE_SUFFIXES, changed_image
from mmdial_fairseq.data.manifest import DEFAULT_SET, Split
from mmdial_fairseq.data.openvidial.authors_features import find_mmap, open_mmap
from mmdial_fairseq.data.openvidial.directory import KINDS, turn_rows
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.features import check_values, copy_features
from mmdial_fairseq.prepare.openvidial.raw import RawSplit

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
        if mmap_path := find_mmap(raw, stem, kind):
            add(DEFAULT_SET, kind, open_mmap(mmap_path, kind, len(split.ids)))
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


_COPY = ".fp16"


def settle_features(name: str, split: Split, staging: Path | None, data: Path) -> None:
    """Check each file where it lies, or copy it by way of `staging`."""
    in_episode_order = split.extra["in_episode_order"] = []
    for feature_set, files in split.features.items():
        for kind, file in files.items():
            if staging:
                copy = copy_features(file, staging / f"{name}.{feature_set}.{kind}{_COPY}")
                files[kind] = replace(copy.fingerprinted(), path=data / copy.path.name)
            else:
                check_values(file)
                files[kind] = file.fingerprinted()
            if ".mmap" in file.path.suffixes:
                in_episode_order.append(files[kind].path.name)


def keep_copies(before: Split, split: Split, data: Path) -> None:
    """What --copy-features put into DATA stays, if RAW no longer has it: it may be all there is."""
    for feature_set, files in before.features.items():
        for kind, file in files.items():
            copied = file.path.suffix == _COPY and (data / file.path.name).exists()
            if copied and kind not in split.features.get(feature_set, {}):
                split.features.setdefault(feature_set, {})[kind] = file
                if file.path.name in before.extra["in_episode_order"]:
                    split.extra["in_episode_order"].append(file.path.name)
