"""Subtitle files (SRT, VTT, ASS) as timed lines of plain text."""

import html
import re
from dataclasses import dataclass
from pathlib import Path

import pysubs2
from pysubs2.formats import SubripFormat, WebVTTFormat

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reading import read_text

FORMATS = {".srt": "srt", ".vtt": "vtt", ".ass": "ass", ".ssa": "ssa"}

_WORD_TIMING = re.compile(r"<[\d:]+:\d\d\.\d{3}>")
_TIMES = {"srt": SubripFormat.TIMESTAMP, "vtt": WebVTTFormat.TIMESTAMP}


@dataclass(frozen=True)
class Cue:
    """What is said between two times, in seconds."""

    start: float
    end: float
    text: str


def read_cues(path: Path) -> list[Cue]:
    """The cues that hold text, in order of time, each on one line and without markup."""
    text = read_text(path).replace("\r", "\n")
    kind = FORMATS[path.suffix.lower()]
    # Automatic captions time each word, and scroll: a cue repeats the line before it.
    text, scrolls = _WORD_TIMING.subn("", text)
    if kind in _TIMES:
        _refuse_broken_times(path, text, _TIMES[kind])
    try:
        events = pysubs2.SSAFile.from_string(_cue_blocks(text) if kind == "vtt" else text, kind)
    except (pysubs2.Pysubs2Error, ValueError) as error:
        raise InputError(f"{path}: {error}. Expected {kind.upper()} subtitles.") from error

    cues: list[Cue] = []
    for event in sorted((event for event in events if event.is_text), key=lambda e: e.start):
        plain = html.unescape(event.plaintext)
        lines = [line for line in map(one_line, plain.split("\n")) if line]
        if scrolls and cues and lines[:1] == [cues[-1].text]:
            del lines[0]
        cue = Cue(event.start / 1000, event.end / 1000, " ".join(lines))
        # Styled subtitles draw one line several times over, for its outline and shadow.
        layered = bool(cues) and cue.text == cues[-1].text and cue.start < cues[-1].end
        if cue.text and not layered:
            cues.append(cue)
    if not cues:
        raise InputError(f"{path}: no cue with text. Expected {kind.upper()} subtitles.")
    return cues


def one_line(text: str) -> str:
    """Without line breaks, terminal colours and other control characters."""
    return " ".join(re.sub(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f]", "", text).split())


def _refuse_broken_times(path: Path, text: str, timestamp: re.Pattern[str]) -> None:
    """pysubs2 would take such a line, and the cue under it, for more of the cue before."""
    lines = text.split("\n")
    for number, (above, line) in enumerate(zip(["", *lines], lines, strict=False), 1):
        timing = re.match(r"\s*\d+:[\d:,. ]*-->", line) or (
            above.strip().isdecimal() and re.fullmatch(r"\s*\d+:[\d:,. -]*", line)
        )
        if timing and len(timestamp.findall(line)) != 2:
            raise InputError(
                f"{path}, line {number}: expected two whole times, each down to the millisecond. "
                "Mend that line, or fetch the file again if it is cut off."
            )


def _cue_blocks(vtt: str) -> str:
    """Drop the comments, styles and cue names, which pysubs2 would take for speech."""
    return "\n\n".join(re.findall(r"^.*-->.*(?:\n(?!.*-->).+)*", vtt, re.MULTILINE))
