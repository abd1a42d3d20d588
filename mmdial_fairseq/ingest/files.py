"""Which files a folder offers, and which subtitles belong to a video."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from mmdial_fairseq.console import notices
from mmdial_fairseq.errors import InputError, require_extra
from mmdial_fairseq.ingest.grids import DELIMITED, WORKBOOKS
from mmdial_fairseq.ingest.splits import split_word
from mmdial_fairseq.ingest.subtitles import FORMATS

# These must have subtitles. Any other file is a video if it has subtitles and plays.
VIDEOS = frozenset(
    {".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".ogv"}
    | {".ts", ".webm", ".wmv"}
)
LOGS = frozenset({".jsonl", ".ndjson"})
TABLES = DELIMITED | WORKBOOKS | {".parquet"}
TEXT = LOGS | TABLES | {".json", ".txt"}


def suffix(path: Path) -> str:
    return path.suffix.lower()


class Finder:
    def __init__(self, language: str | None) -> None:
        self._language = language
        self._listing: Callable[[Path], dict[str, list[Path]]] = cache(_by_stem)

    def inside(self, folder: Path) -> list[Path]:
        """A table or subtitles with the name of a video or a log are taken for a copy of it."""
        files = [
            file
            for file in sorted(folder.rglob("*"))
            if not any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts)
            and not file.name.endswith(".dialogue.jsonl")  # an earlier result
            and file.is_file()
        ]
        videos = {file.with_suffix(""): file for file in files if suffix(file) in VIDEOS}
        found = [file for file in files if suffix(file) in VIDEOS | LOGS]
        for file in files:
            other = suffix(file) not in TEXT | VIDEOS | FORMATS.keys()
            if other and file.with_suffix("") not in videos and self._plays(file):
                found.append(videos.setdefault(file.with_suffix(""), file))
        taken = {file.with_suffix("") for file in found}
        for file in files:
            if suffix(file) in TABLES or (suffix(file) == ".json" and split_word(file.stem)):
                if file.with_suffix("") not in taken:
                    found.append(file)
                elif file.with_suffix("") not in videos:
                    notices.print(f"Left out {file}, since another file has its name.")
                taken.add(file.with_suffix(""))
        used = {path for video in videos.values() for path in self._beside(video)}
        alone = [file for file in files if suffix(file) in FORMATS and file not in used]
        if alone and videos:
            notices.print(f"Left out {len(alone):,} subtitles with no video, such as {alone[0]}.")
        elif alone:
            found += dict.fromkeys(self.subtitles_of(_film(file)) for file in alone)
        if not found:
            raise InputError(
                f"{folder}: found no table ({' '.join(sorted(TABLES))}), chat log "
                f"({' '.join(sorted(LOGS))}), subtitles or video. Name the files themselves."
            )
        return sorted(found)

    def subtitles_of(self, video: Path) -> Path:
        """`film.srt`, or `film.en.srt` and the like, beside `film.mp4`."""
        subtitles, language = self._beside(video), self._language
        stem = f"{video.stem}.{language}" if language else video.stem
        found = [path for path in subtitles if path.stem == stem] or ([] if language else subtitles)
        if not found:
            raise InputError(f"{video} has no subtitles. Put {stem}.srt, .vtt or .ass beside it.")
        if len({path.stem for path in found}) > 1:
            names = ", ".join(path.name for path in found)
            raise InputError(f"{video} has several subtitles ({names}). Choose with --language.")
        return found[0]

    def without_companions(self, files: Sequence[Path]) -> list[Path]:
        """`videos/*` names a video's subtitles too."""
        videos = (file for file in files if suffix(file) not in TEXT | FORMATS.keys())
        companions = {path for video in videos for path in self._beside(video)}
        return [file for file in files if file not in companions]

    def _beside(self, video: Path) -> list[Path]:
        beside = self._listing(video.parent).get(video.stem, [])
        others = {path.stem for path in beside if suffix(path) in VIDEOS} - {video.stem}
        return [path for path in beside if suffix(path) in FORMATS and path.stem not in others]

    def _plays(self, file: Path) -> bool:
        if not self._beside(file):
            return False
        require_extra("av")
        from mmdial_fairseq.ingest.frames import is_video

        return is_video(file)


def _by_stem(folder: Path) -> dict[str, list[Path]]:
    """`film.en.srt` is listed under `film` and under `film.en`."""
    listing: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        for dot in re.finditer(r"\.", path.name):
            listing.setdefault(path.name[: dot.start()], []).append(path)
    return listing


def _film(subtitles: Path) -> Path:
    """Its name without a language."""
    return subtitles.with_stem(re.sub(r"(?<=.)\.[a-z]{2,3}(-\w+)?$", "", subtitles.stem))
