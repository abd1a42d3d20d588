"""Writing episodes and their images as a raw corpus."""

import io
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from mmdial_fairseq.console import track
from mmdial_fairseq.data.image_lists import WITHOUT_IMAGE, image_digest
from mmdial_fairseq.data.openvidial.speakers import SPEAKERS
from mmdial_fairseq.ingest.episodes import Episode, Source, one_line
from mmdial_fairseq.ingest.overwriting import SOURCES, earlier_files
from mmdial_fairseq.ingest.splits import SPLITS, Assignment
from mmdial_fairseq.prepare.openvidial.raw import EPISODES, TEXT
from mmdial_fairseq.writing import atomic_file, staged_directory

SEAL = f"train{TEXT}"  # nothing reads a corpus without it


@dataclass
class RawSplitBuilder:
    """A split as it is being built. A turn's id is its place in `turns`."""

    name: str
    turns: list[str] = field(default_factory=list)
    speakers: list[str] = field(default_factory=list)
    episodes: list[list[int]] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)
    without_image: set[int] = field(default_factory=set)

    def add(self, episode: Episode, source: Source) -> list[int]:
        ids = list(range(len(self.turns), len(self.turns) + len(episode.turns)))
        speakers = [turn.speaker for turn in episode.turns]
        self.turns += [turn.text for turn in episode.turns]
        self.speakers += speakers
        self.episodes.append(ids)
        cast = ", ".join(dict.fromkeys(filter(None, speakers)))
        self.origins.append(f"{one_line(source.name)}\t{episode.id}\t{cast}")
        self.without_image.update(ids)
        return ids

    def files(self) -> dict[str, list]:
        """The lines of each text file that has any."""
        files: dict[str, list] = {
            f"{self.name}{TEXT}": self.turns,
            f"{self.name}{EPISODES}": [json.dumps(ids) for ids in self.episodes],
            f"{self.name}{SPEAKERS}": self.speakers if any(self.speakers) else [],
            f"{self.name}{SOURCES}": self.origins,
            f"{self.name}_images/{WITHOUT_IMAGE}": sorted(self.without_image),
        }
        return {name: lines for name, lines in files.items() if lines}


def write_corpus(
    sources: Sequence[Source], assignment: Assignment, raw: Path, max_side: int
) -> list[RawSplitBuilder]:
    """Write the text and the images. An earlier corpus stays until the new one is whole."""
    used = {name for names in assignment for name in names}
    ingested = {path.name.removesuffix(SOURCES) for path in raw.glob(f"*{SOURCES}")}
    every = [*SPLITS, *sorted((used | ingested) - set(SPLITS))]
    splits = {name: RawSplitBuilder(name) for name in every if name in used}
    earlier = [earlier_files(raw, name, rewritten=name in used) for name in reversed(every)]
    with staged_directory(raw, SEAL) as staging:
        _write_images(sources, assignment, splits, staging, max_side)
        files = {name: lines for split in splits.values() for name, lines in split.files().items()}
        with atomic_file(staging / SEAL) as seal:
            for name, lines in files.items():
                _write_lines(seal if name == SEAL else staging / name, lines)
            _remove(raw, [path for paths in earlier for path in paths])
    return list(splits.values())


def _remove(raw: Path, paths: list[Path]) -> None:
    """train.sources.txt stays until it is replaced: it marks RAW as ours."""
    for path in (raw / SEAL, *paths):
        if path.name != f"train{SOURCES}":
            path.unlink(missing_ok=True)
    for folder in {path.parent for path in paths} - {raw}:
        with suppress(OSError):
            folder.rmdir()  # if nothing else is in it


def _write_lines(path: Path, lines: Iterable[object]) -> None:
    text = "".join(f"{line}\n" for line in lines)
    path.write_text(text, "utf-8", errors="replace", newline="\n")


def _write_images(
    sources: Sequence[Source],
    assignment: Assignment,
    splits: dict[str, RawSplitBuilder],
    raw: Path,
    max_side: int,
) -> None:
    """Also adds each episode to its split."""
    for name in splits:
        (raw / f"{name}_images").mkdir()
    stored: dict[bytes, str] = {}  # by the digest of its content
    for source, names in zip(sources, assignment, strict=True):
        places = [
            (splits[name], turn_id)
            for episode, name in zip(source.episodes, names, strict=True)
            for turn_id in splits[name].add(episode, source)
        ]
        if not source.has_images:
            continue
        for turns, image in track(source.images(), source.name, total=len(places)):
            content = _jpeg(image, max_side)
            digest = image_digest(content)
            for split, turn_id in (places[turn] for turn in turns):
                path = f"{raw}/{split.name}_images/{turn_id}.jpg"
                try:
                    os.link(stored[digest], path)
                except KeyError, OSError:  # it is new, or the file system has no more links
                    Path(path).write_bytes(content)
                    stored[digest] = path
                split.without_image.remove(turn_id)


def _jpeg(image: Image.Image, max_side: int) -> bytes:
    image.thumbnail((max_side, max_side))
    content = io.BytesIO()
    image.save(content, "JPEG", quality=90)
    return content.getvalue()
