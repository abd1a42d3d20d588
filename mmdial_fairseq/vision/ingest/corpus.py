"""Writing episodes and their images as a raw corpus."""

import io
import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from mmdial_fairseq.console import track
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.vision.image_lists import WITHOUT_IMAGE
from mmdial_fairseq.vision.ingest.sources import Source
from mmdial_fairseq.writing import staged_directory

SPLITS = ("train", "valid", "test")
_MARK = "train.sources.txt"  # only `ingest` writes it
_SEAL = "train.origin.txt"  # nothing reads a corpus without it


@dataclass
class Split:
    """A split as it is being built. A turn's id is its place in `turns`."""

    name: str
    turns: list[str] = field(default_factory=list)
    episodes: list[list[int]] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)
    without_image: set[int] = field(default_factory=set)

    def add(self, episode: list[str], origin: Path) -> list[int]:
        ids = list(range(len(self.turns), len(self.turns) + len(episode)))
        self.turns += episode
        self.episodes.append(ids)
        self.origins.append(origin.name)
        self.without_image.update(ids)
        return ids

    def write_text(self, raw: Path) -> None:
        for name, lines in (
            (f"{self.name}.origin.txt", self.turns),
            (f"{self.name}.dialogue.jsonl", [json.dumps(ids) for ids in self.episodes]),
            (f"{self.name}.sources.txt", self.origins),
            (f"{self.name}_images/{WITHOUT_IMAGE}", sorted(self.without_image)),
        ):
            if lines:
                text = "".join(f"{line}\n" for line in lines)
                (raw / name).write_text(text, "utf-8", errors="replace", newline="\n")


def check_target(raw: Path, *, overwrite: bool) -> None:
    """Only an earlier result may be replaced: a forgotten argument makes a source folder RAW."""
    if not raw.is_dir() or not any(raw.glob("[!.]*")):
        return
    if not (raw / _MARK).exists():
        raise InputError(f"{raw} holds other files. The last argument is a new folder to write.")
    if not overwrite:
        raise InputError(f"{raw} exists. Choose another folder, or pass --overwrite.")


def write_corpus(
    sources: Sequence[Source], assignment: list[list[str]], raw: Path, max_side: int
) -> list[Split]:
    """Write the text and the images. An earlier corpus stays until the new one is whole."""
    with staged_directory(raw, seal=_SEAL) as staging:
        splits = _write(sources, assignment, staging, max_side)
        _remove_earlier(raw)
    return splits


def _remove_earlier(raw: Path) -> None:
    """Its features too: their rows would belong to other turns now."""
    (raw / _SEAL).unlink(missing_ok=True)
    for split in SPLITS:
        shutil.rmtree(raw / f"{split}_images", ignore_errors=True)
        for kind in ("origin", "dialogue", "sources", "features", "objects"):
            for path in set(raw.glob(f"{split}.{kind}.*")) - {raw / _MARK}:
                path.unlink()


def _write(
    sources: Sequence[Source], assignment: list[list[str]], raw: Path, max_side: int
) -> list[Split]:
    used = {name for names in assignment for name in names}
    splits = {name: Split(name) for name in SPLITS if name in used}
    for name in splits:
        (raw / f"{name}_images").mkdir()
    for source, names in zip(sources, assignment, strict=True):
        places = [
            (splits[name], turn_id)
            for episode, name in zip(source.episodes, names, strict=True)
            for turn_id in splits[name].add(episode, source.path)
        ]
        for turns, image in track(source.images(), source.path.name, total=len(places)):
            content = _jpeg(image, max_side)
            for split, turn_id in (places[turn] for turn in turns):
                (raw / f"{split.name}_images" / f"{turn_id}.jpg").write_bytes(content)
                split.without_image.remove(turn_id)
    for split in splits.values():
        split.write_text(raw)
    return list(splits.values())


def _jpeg(image: Image.Image, max_side: int) -> bytes:
    image.thumbnail((max_side, max_side))
    content = io.BytesIO()
    image.save(content, "JPEG", quality=90)
    return content.getvalue()
