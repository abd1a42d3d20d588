"""Subtitle files (SRT, WebVTT, ASS) as timed lines of text, each format by its own rules."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

import pysubs2
import webvtt
from pysubs2.formats.substation import EVENT_FIELDS, parse_tags

from mmdial_fairseq.console import notices
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.ingest.episodes import one_line
from mmdial_fairseq.ingest.speech import Caption, Cue, Line, spoken
from mmdial_fairseq.reading import read_text

FORMATS = {".srt": "srt", ".vtt": "vtt", ".ass": "ass", ".ssa": "ssa"}

_WORD_TIMING = r"<[\d:]+:\d\d\.\d{3}>"
# WebVTT wants `&lt;`, but people write "a < b".
_NO_TAG = re.compile(
    rf"(?!{_WORD_TIMING}|</?[A-Za-z][\w.-]*/?>|<(?:v|c|lang|font|span)[.\s][^<>]*>)<"
)
_RUBY = re.compile(r"<rt\b[^<>]*>.*?(?:</rt>|(?=</ruby>))")  # how to read the word before it
# What converters leave in SRT from other formats.
_FOREIGN = re.compile(
    rf"{_WORD_TIMING}|\{{\\[^{{}}]*\}}|\{{[yY]:[ibu]\}}|< */? *[ibu] *>|</?c\b\S*?>"
)
_SIGN_STYLE = re.compile(r"(?i)(?<![a-z])(signs?|typeset\w*|karaoke|romaji|kanji)(?![a-z])")
_FRAME_BY_FRAME = 130  # milliseconds: nobody reads a line that is placed for less


def read_cues(path: Path) -> list[Cue]:
    """What is said, in order of time, each turn on one line and without markup."""
    text = read_text(path).replace("\r", "\n")
    kind = FORMATS[path.suffix.lower()]
    try:
        captions = list((_blocks if kind in ("srt", "vtt") else _events)(path, text, kind))
    except InputError:
        raise
    except (webvtt.WebVTTError, pysubs2.Pysubs2Error, ValueError) as error:
        raise InputError(f"{path}: {error}. Expected {kind.upper()} subtitles.") from error
    if not (cues := spoken(captions, scrolling=bool(re.search(_WORD_TIMING, text)))):
        raise InputError(f"{path}: no cue with speech. Expected {kind.upper()} subtitles.")
    return cues


def _blocks(path: Path, text: str, kind: str) -> Iterator[Caption]:
    text = re.sub(r"<(?=[bius] +\w[^<>=\n]*>)", "&lt;", text)  # "a<b and c>d" is not bold
    file = webvtt.from_string(text.lstrip(), format=kind)
    above = text[: len(text) - len(text.lstrip())].count("\n")
    for issue in file.parse_issues:
        if issue.message.startswith("Cue without text"):
            continue
        for number, line in enumerate(issue.lines, above + issue.line):
            if re.match(r"\s*\d+:\d", line):
                raise _broken_time(path, number)
        notices.print(f"{path}, line {above + issue.line}: left out text that is in no cue.")
    cut = re.search(r"\n\n\d+\n\d+:[\d:,. >-]*\Z", text.rstrip())
    if cut and not re.search(r"-->.*[,.]\d{3}", cut[0]):
        raise _broken_time(path, text.count("\n", 0, cut.end()) + 1)
    for block in file.captions:
        lines = _srt_lines(block.text) if kind == "srt" else _vtt_lines(block.raw_text)
        yield Caption(block.start_in_milliseconds / 1000, block.end_in_milliseconds / 1000, lines)


def _broken_time(path: Path, line: int) -> InputError:
    return InputError(
        f"{path}, line {line}: expected two whole times, each down to the millisecond. "
        "Mend that line, or fetch the file again if it is cut off."
    )


def _srt_lines(text: str) -> tuple[Line, ...]:
    text = re.sub(r"\\N|<br */?>", "\n", _FOREIGN.sub("", text)).replace(r"\h", " ")
    return _lines(re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), text))


def _vtt_lines(markup: str) -> tuple[Line, ...]:
    markup = _NO_TAG.sub("&lt;", _RUBY.sub("", re.sub(r"<br */?>", "\n", markup)))
    markup = re.sub(r"\{\\an?\d+\}", "", markup)
    spans = (webvtt.Caption(text=span) for span in re.split(r"(?=<v[.\s])", markup))
    return tuple(line for span in spans for line in _lines(span.text, span.voice or ""))


def _events(path: Path, text: str, kind: str) -> Iterator[Caption]:
    kind = "ssa" if re.search(r"(?im)^Format: *Marked", text) else "ass"
    effects = 0
    for event in pysubs2.SSAFile.from_string(_in_standard_order(text, kind), kind):
        if event.is_comment:
            continue
        if _is_effect(event):
            effects += 1
            continue
        said = "".join(part for part, style in parse_tags(event.text) if not style.drawing)
        lines = _lines(pysubs2.SSAEvent(text=said).plaintext, event.name)
        yield Caption(event.start / 1000, event.end / 1000, lines)
    if effects:
        notices.print(f"{path}: left out {effects:,} line(s) of signs and karaoke effects.")


def _in_standard_order(text: str, kind: str) -> str:
    """The `Format` line says which fields an event has, but pysubs2 does not read it."""
    layout = re.search(r"(?im)^Format:(.*\bStart\b.*)", text)
    names = re.findall(r"\w+", layout[1].lower().replace("actor", "name")) if layout else []

    def reordered(event: re.Match[str]) -> str:
        fields = dict(zip(names, event[1].split(",", len(names) - 1), strict=False))
        blank = {"name": "", "effect": "", "text": ""}
        return "Dialogue: " + ",".join((blank | fields).get(f, "0") for f in EVENT_FIELDS[kind])

    if not names:
        return text
    return re.sub(r"(?m)^Dialogue: *(.*)", reordered, re.sub(r"(?m)^Comment:.*", "", text))


def _is_effect(event: pysubs2.SSAEvent) -> bool:
    return bool(
        re.match(r"(?i)\s*(fx\b|banner;|scroll )", event.effect)
        or _SIGN_STYLE.search(event.style)
        or event.name.lower() in ("sign", "signs")
        or r"\move(" in event.text
        or (r"\pos(" in event.text and event.duration < _FRAME_BY_FRAME)
    )


def _lines(text: str, speaker: str = "") -> tuple[Line, ...]:
    lines = filter(None, map(one_line, text.split("\n")))
    return tuple(Line(line, one_line(speaker)) for line in lines)
