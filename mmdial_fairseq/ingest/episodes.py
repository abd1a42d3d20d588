"""What every reader gives: a source, with episodes of turns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from mmdial_fairseq.ingest.pictures import Picture, open_picture

# Terminal colours, control characters, direction marks and byte-order marks.
_INVISIBLE = re.compile(
    r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]"
)
# Windows' quotes and dashes, which some corpora (MELD is one) hold as control characters.
_WINDOWS = {code: bytes([code]).decode("cp1252", "ignore") for code in range(0x80, 0xA0)}


@dataclass(frozen=True, slots=True)
class Turn:
    text: str
    speaker: str = ""
    picture: Picture | None = None


@dataclass(slots=True)
class Episode:
    turns: list[Turn]
    id: str = ""
    split: str = ""  # as the source spells it, if it gives one


@dataclass
class Source:
    """A file, or a sheet of a workbook. Turns are numbered from 0 through all of its episodes."""

    path: Path
    episodes: list[Episode]
    sheet: str = field(default="", kw_only=True)
    undivided: bool = field(default=False, kw_only=True)  # it does not say where episodes begin

    @property
    def name(self) -> str:
        return f"{self.path.name}, {self.sheet}" if self.sheet else self.path.name

    @property
    def has_images(self) -> bool:
        return any(turn.picture for episode in self.episodes for turn in episode.turns)

    def images(self) -> Iterator[tuple[list[int], Image.Image]]:
        """Yield each image with the numbers of the turns that show it."""
        showing: dict[Picture, list[int]] = {}
        for number, turn in enumerate(turn for episode in self.episodes for turn in episode.turns):
            if turn.picture:
                showing.setdefault(turn.picture, []).append(number)
        return ((turns, open_picture(picture)) for picture, turns in showing.items())


def one_line(text: str) -> str:
    """Without line breaks, and without the characters that show nothing."""
    return " ".join(_INVISIBLE.sub("", text).translate(_WINDOWS).split())


def as_text(value: object) -> str:
    """A cell or a JSON value. Spreadsheets hold 7 as 7.0, and pandas holds nothing as NaN."""
    if value is None or value != value:
        return ""
    return one_line(str(int(value) if isinstance(value, float) and value.is_integer() else value))
