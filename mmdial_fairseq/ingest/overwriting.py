"""The corpus that `ingest --overwrite` replaces: which of the files in RAW are ours to remove."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mmdial_fairseq.data.image_lists import IMAGE_SUFFIXES, WITHOUT_IMAGE
from mmdial_fairseq.data.openvidial.speakers import SPEAKERS
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.features.resumable import is_extracted
from mmdial_fairseq.prepare.openvidial.raw import EPISODES, TEXT
from mmdial_fairseq.reading import read_lines

SOURCES = ".sources.txt"  # each episode's file, id and speakers. Only `ingest` writes it.
_FEATURES = r"\.(features|objects)(\..+)?\.((?i:npy|h5|hdf5)|mmap(\.\d+)?)"
_UNFINISHED = r"(\.shard\d+of\d+)?(\.partial)?"


def require_target(raw: Path, *, overwrite: bool) -> None:
    """Only an earlier result may be replaced: a forgotten argument makes a source folder RAW."""
    if not any(raw.glob("[!.]*")):
        return
    if not (raw / f"train{SOURCES}").exists():
        raise InputError(f"{raw} holds other files. The last argument is a new folder to write.")
    if not overwrite:
        raise InputError(f"{raw} exists. Choose another folder, or pass --overwrite.")


def earlier_files(raw: Path, split: str, *, rewritten: bool) -> list[Path]:
    """What `ingest` and `extract` wrote for a split, in an order in which removal can resume.

    Anyone else's images or features would be taken for those of the new turns, so they are refused.
    """
    text = [raw / f"{split}{suffix}" for suffix in (TEXT, SPEAKERS, EPISODES, SOURCES)]
    folder = raw / f"{split}_images"
    ingested = text[-1].exists()
    if not ingested and not rewritten:
        return []
    pattern = re.compile(re.escape(split) + _FEATURES + _UNFINISHED)
    features = [path for path in sorted(raw.iterdir()) if pattern.fullmatch(path.name)]
    images = os.listdir(folder) if folder.is_dir() else []
    images = [name for name in images if _is_turn_image(name)]
    ours = set(_image_names(folder, *text[-2:])) if ingested else set()
    named = any(line.split("\t")[2:] not in ([], [""]) for line in _lines(text[-1]))
    foreign = [
        *(path for path in text[1:2] if path.exists() and not named),
        *(path for path in (*text, folder / WITHOUT_IMAGE) if path.exists() and not ingested),
        *(path for path in features if not (ingested and is_extracted(path))),
        *(folder / name for name in images if name not in ours),
    ]
    if foreign:
        raise InputError(
            f"{foreign[0]} was not written by mmdial, and would not belong to the new turns. "
            "Move it away, or choose another folder."
        )
    journals = [path.with_suffix(".journal") for path in features if path.suffix == ".partial"]
    return [*journals, *features, *(folder / name for name in (*images, WITHOUT_IMAGE)), *text]


def _is_turn_image(name: str) -> bool:
    stem, suffix = os.path.splitext(name)
    return stem.isdecimal() and suffix.lower() in IMAGE_SUFFIXES


def _image_names(folder: Path, episodes: Path, sources: Path) -> Iterator[str]:
    """One for each turn of the episodes that have a source, unless it was left without."""
    rows = _lines(episodes)[: len(_lines(sources))]
    turns = 1 + max(map(int, re.findall(r"\d+", " ".join(rows))), default=-1)
    without = set(_lines(folder / WITHOUT_IMAGE))
    return (f"{turn}.jpg" for turn in range(turns) if str(turn) not in without)


def _lines(path: Path) -> list[str]:
    return read_lines(path) if path.exists() else []
