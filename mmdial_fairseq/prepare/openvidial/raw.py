"""Reading the text and the episodes of a RAW folder."""

import array
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmdial_fairseq.data.manifest import SPLIT_ALIASES
from mmdial_fairseq.data.openvidial.speakers import SPEAKERS
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reading import read_jsonl, read_lines
from mmdial_fairseq.text.tokenizers import tidy

TEXT, EPISODES = ".origin.txt", ".dialogue.jsonl"
MAX_TURN_CHARACTERS = 4000


@dataclass
class RawSplit:
    path: Path  # of the text
    lines: list[str]  # by id
    ids: np.ndarray  # the episodes' ids, end to end
    episode_sizes: np.ndarray
    speakers: list[str] | None = None  # by position


def find_splits(raw: Path) -> dict[str, str]:
    """Each split's name in DATA, and its name in RAW. `train` comes first."""
    if not raw.is_dir():
        raise InputError(f"{raw} is not a directory. Name the folder that holds train{TEXT}.")
    stems = {
        path.name.removesuffix(suffix)
        for suffix in (TEXT, EPISODES)
        for path in raw.glob(f"[!.]*{suffix}")
    }
    if not stems:
        raise InputError(f"{raw} has no split. Expected train{TEXT} and train{EPISODES}.")
    splits: dict[str, str] = {}
    for stem in sorted(stems, key=lambda stem: (stem != "train", stem == "test", stem)):
        for suffix in (TEXT, EPISODES):
            if not (raw / f"{stem}{suffix}").is_file():
                raise InputError(
                    f"{raw / stem}{suffix} is missing; a split needs {TEXT} and {EPISODES}."
                )
        name = SPLIT_ALIASES.get(stem, stem)
        if splits.setdefault(name, stem) != stem:
            raise InputError(f"{raw}: '{splits[name]}' and '{stem}' both mean valid. Rename one.")
    return splits


def read_split(raw: Path, stem: str) -> RawSplit:
    text, listing = raw / f"{stem}{TEXT}", raw / f"{stem}{EPISODES}"
    lines = read_lines(text)
    if max(map(len, lines), default=0) > MAX_TURN_CHARACTERS:
        number = next(n for n, line in enumerate(lines, 1) if len(line) > MAX_TURN_CHARACTERS)
        raise InputError(
            f"{text}, line {number}: a turn has at most {MAX_TURN_CHARACTERS:,} characters. "
            "Shorten it, and check that the file has one turn a line."
        )
    ids, sizes = array.array("q"), []
    for number, row in read_jsonl(listing):
        episode = _parse_episode(row, f"{listing}, line {number}")
        if episode and not 0 <= min(episode) <= max(episode) < len(lines):
            wrong = min(episode) if min(episode) < 0 else max(episode)
            raise InputError(
                f"{listing}, line {number}: id {wrong} is not a line of {text.name}, which has "
                f"{len(lines):,} (ids count from 0). Check that both are whole and of one split."
            )
        ids.extend(episode)
        sizes += [len(episode)] if episode else []
    if not sizes:
        raise InputError(f"{listing} has no episode. Write one a line, as in [0, 1, 2].")
    speakers = _read_speakers(raw / f"{stem}{SPEAKERS}", text, lines)
    return RawSplit(
        text, lines, np.array(ids), np.array(sizes), speakers and [speakers[id] for id in ids]
    )


def _read_speakers(path: Path, text: Path, lines: list[str]) -> list[str] | None:
    """By id. Blank lines at the end of either file do not count."""
    names = list(map(tidy, read_lines(path))) if path.exists() else []
    if not any(names):
        return None
    if any(names[len(lines) :]) or any(line.strip() for line in lines[len(names) :]):
        raise InputError(
            f"{path} has {len(names):,} lines, but {text.name} has {len(lines):,}. Line i names "
            "who says line i, and is blank where that is not known."
        )
    return names + [""] * (len(lines) - len(names))


def _parse_episode(row: object, place: str) -> list[int]:
    if not isinstance(row, list):
        raise InputError(f"{place}: expected a list of turn ids, as in [0, 1, 2].")
    return [id if type(id) is int else _parse_id(id, place) for id in row]


def _parse_id(value: object, place: str) -> int:
    try:
        if not isinstance(value, bool) and float(value).is_integer():  # type: ignore[arg-type]
            return int(float(value))  # type: ignore[arg-type]
    except TypeError, ValueError:
        pass
    raise InputError(
        f"{place}: {value!r:.60} is not a turn id. Use whole numbers, as in [0, 1, 2]."
    )
