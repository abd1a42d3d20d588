"""What can be ingested, a video with its subtitles or a chat log, and its division into splits."""

import glob
import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from PIL import Image

from mmdial_fairseq.data.images import decode, read_picture
from mmdial_fairseq.data.manifest import SPLIT_ALIASES
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.ingest.frames import cue_frames
from mmdial_fairseq.ingest.subtitles import FORMATS, one_line, read_cues
from mmdial_fairseq.reading import read_jsonl

VIDEO_SUFFIXES = frozenset(
    {".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".ogv"}
    | {".ts", ".webm", ".wmv"}
)
LOG_SUFFIXES = frozenset({".jsonl", ".ndjson"})


class Source(Protocol):
    """Episodes of text. Turns are numbered from 0 through all of them."""

    path: Path
    episodes: list[list[str]]
    speakers: list[str]

    def images(self) -> Iterator[tuple[list[int], Image.Image]]:
        """Yield each image with the numbers of the turns that show it."""


class Video:
    """One turn for each cue, and a new episode after `pause` seconds without speech."""

    def __init__(self, path: Path, pause: float, language: str | None) -> None:
        self.path = path
        self.cues = read_cues(_subtitles_of(path, language))
        self.episodes: list[list[str]] = []
        self.speakers = [""] * len(self.cues)
        silent_since = float("-inf")
        for cue in self.cues:
            if not self.episodes or cue.start - silent_since > pause:
                self.episodes.append([])
            self.episodes[-1].append(cue.text)
            silent_since = max(silent_since, cue.end)

    def images(self) -> Iterator[tuple[list[int], Image.Image]]:
        return (([turn], frame) for turn, frame in cue_frames(self.path, self.cues))


class ChatLog:
    """JSON Lines with a conversation a line: a list of turns, or `{"turns": [...]}`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.episodes: list[list[str]] = []
        self.speakers: list[str] = []
        self._turns_showing: dict[Path, list[int]] = {}
        turns = 0
        for line, conversation in read_jsonl(path):
            episode = _conversation(conversation, path.parent, f"{path}, line {line}")
            self.episodes.append([text for text, _, _ in episode])
            self.speakers += [speaker for _, speaker, _ in episode]
            for turn, (_, _, image) in enumerate(episode, turns):
                if image:
                    self._turns_showing.setdefault(image, []).append(turn)
            turns += len(episode)
        if not self.episodes:
            raise InputError(f"{path} is empty. Expected one conversation a line.")

    def images(self) -> Iterator[tuple[list[int], Image.Image]]:
        for path, turns in self._turns_showing.items():
            yield turns, decode(read_picture(path))[0]


def open_sources(paths: Sequence[Path], pause: float, language: str | None) -> list[Source]:
    """Read the text of every video and chat log given, looking inside folders."""
    known = VIDEO_SUFFIXES | LOG_SUFFIXES
    files: dict[Path, Path] = {}
    for path in paths:
        earlier_results = set(path.rglob("*.dialogue.jsonl"))
        inside = sorted(set(path.rglob("[!.]*")) - earlier_results) if path.is_dir() else [path]
        found = [file for file in inside if file.suffix.lower() in known and file.is_file()]
        if not found:
            raise InputError(
                f"{path}: expected a video, a chat log or a folder of them "
                f"({' '.join(sorted(known))}). Subtitles are found beside their video."
            )
        files |= {file.resolve(): file for file in found}
    return [
        ChatLog(file) if file.suffix.lower() in LOG_SUFFIXES else Video(file, pause, language)
        for file in files.values()
    ]


def _subtitles_of(video: Path, language: str | None) -> Path:
    """`film.srt`, or `film.en.srt` and the like, beside `film.mp4`."""
    beside = sorted(video.parent.glob(f"{glob.escape(video.stem)}.*"))
    others = {path.stem for path in beside if path.suffix.lower() in VIDEO_SUFFIXES} - {video.stem}
    subtitles = [p for p in beside if p.suffix.lower() in FORMATS and p.stem not in others]
    stem = f"{video.stem}.{language}" if language else video.stem
    found = [path for path in subtitles if path.stem == stem] or ([] if language else subtitles)
    if not found:
        raise InputError(f"{video} has no subtitles. Put {stem}.srt, .vtt or .ass beside it.")
    if len({path.stem for path in found}) > 1:
        names = ", ".join(path.name for path in found)
        raise InputError(f"{video} has several subtitles ({names}). Choose with --language.")
    return found[0]


def _conversation(value: Any, folder: Path, place: str) -> list[tuple[str, str, Path | None]]:
    """Each turn's text and image. The conversation's own `image` is the turns' default."""
    record = value if isinstance(value, dict) else {"turns": value}
    if not isinstance(record.get("turns"), list) or not record["turns"]:
        raise InputError(
            f'{place}: expected a list of turns, such as [{{"text": "Hi", "image": "a.jpg"}}], '
            'or an object with such a list under "turns".'
        )
    turns = []
    for number, turn in enumerate(record["turns"], 1):
        if not isinstance(turn, dict) or not isinstance(turn.get("text"), str):
            raise InputError(f'{place}, turn {number}: expected an object with a "text" string.')
        name = turn.get("image", record.get("image"))
        image = folder / str(name).replace("\\", "/") if name else None
        if image and not image.is_file():
            raise InputError(
                f"{place}, turn {number}: no file {image}. "
                '"image" is a path, starting from the log\'s folder.'
            )
        speaker = "" if turn.get("speaker") is None else str(turn["speaker"])
        turns.append((one_line(turn["text"]), one_line(speaker), image))
    return turns


def given_splits(sources: Sequence[Source]) -> list[list[str]] | None:
    """Each episode's split, where train.jsonl and the other chat logs are named for theirs."""
    stems = [source.path.stem.lower() for source in sources if isinstance(source, ChatLog)]
    names = [SPLIT_ALIASES.get(stem, stem) for stem in stems]
    named = len(names) == len(sources) and all(re.fullmatch(r"[\w-]+", name) for name in names)
    if not (named and "train" in names and {"valid", "test"} & set(names)):
        return None
    return [[name] * len(source.episodes) for name, source in zip(names, sources, strict=True)]


def assign_splits(
    sources: Sequence[Source], *, by_video: bool, valid: float, test: float, seed: int
) -> list[list[str]]:
    """The split of each episode of each source. A share above 0 gets at least one unit."""
    units = len(sources) if by_video else sum(len(source.episodes) for source in sources)
    names = [
        name
        for name, share in (("valid", valid), ("test", test))
        for _ in range(max(round(share * units), share > 0))
    ]
    if len(names) >= units:
        raise InputError(
            f"--valid {valid} and --test {test} leave none of the {units} "
            f"{'video(s)' if by_video else 'episode(s)'} for training. Lower them, or "
            f"{'use --split-by episode' if by_video else 'cut more episodes with --pause'}."
        )
    names += ["train"] * (units - len(names))
    random.Random(seed).shuffle(names)
    if by_video:
        return [[name] * len(source.episodes) for name, source in zip(names, sources, strict=True)]
    return [[names.pop() for _ in source.episodes] for source in sources]
