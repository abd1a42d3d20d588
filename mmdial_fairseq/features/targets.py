"""Which files an extraction writes, and from which images. Checked before any model loads."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from mmdial_fairseq.data.image_lists import ImageList, numbered_images, turn_images
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.features.settings import Settings
from mmdial_fairseq.prepare.openvidial.raw import TEXT
from mmdial_fairseq.reading import read_lines


class Target(NamedTuple):
    out: Path
    images: ImageList
    settings: Settings


def corpus_targets(
    raw: Path, wanted: Mapping[str, Settings], name: str | None, *, allow_missing: bool
) -> list[Target]:
    """`SPLIT.KIND[.NAME].h5` in `raw`, for each kind that is wanted and each split."""
    if name is not None and not re.fullmatch(r"[\w-]+", name):
        raise InputError(f"--name {name!r} goes into file names. Use letters, digits, - and _.")
    if "grids" in wanted:
        raise InputError("--grids is for a folder of images. Add --out DATA/grids.h5.")
    splits = {}
    for text in sorted(raw.glob(f"[!.]*{TEXT}")):
        split, turns = text.name.removesuffix(TEXT), len(read_lines(text))
        if not turns:
            raise InputError(f"{text} is empty. Expected one turn a line.")
        splits[split] = turn_images(raw / f"{split}_images", turns, allow_missing=allow_missing)
    if not splits:
        raise InputError(
            f"{raw} has no train.origin.txt, nor any other split. "
            "For a plain folder of images, add --out FILE.h5."
        )
    suffix = f".{name}.h5" if name else ".h5"
    return [
        Target(raw / f"{split}.{kind}{suffix}", images, settings)
        for kind, settings in wanted.items()
        for split, images in splits.items()
    ]


def folder_targets(
    folder: Path, out: Path, wanted: Mapping[str, Settings], name: str | None
) -> list[Target]:
    """The one file `out`, with a row for each image and its id in `image_id`."""
    if len(wanted) > 1:
        raise InputError(f"--out is one file. Run once for each of --{' and --'.join(wanted)}.")
    if name or out.suffix != ".h5":
        raise InputError("--out takes the whole file name, ending in .h5, and no --name.")
    images = numbered_images(folder)
    out.parent.mkdir(parents=True, exist_ok=True)
    return [Target(out, images, settings) for settings in wanted.values()]
