"""From what subtitles show to what is said: once, by whom, and without annotations."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import NamedTuple

import regex

TOUCHING = 0.05  # seconds. Subtitlers leave two frames or more between cues that are apart.

LABEL = regex.compile(r"(\p{Lu}[\p{Lu}\p{M}\d.'’-]*(?: [\p{Lu}\p{M}\d#&.'’-]+){0,2}) ?:(?: +|$)")
"""Who speaks, as in `MAN #2: Hello`."""
_DASH = regex.compile(r"(?:>>+|[-‐–—](?![\d-])) *")  # another speaker
_INNER_DASH = regex.compile(r"(?<=[.?!…]) +(?=[-‐–—] ?\p{Lu})| +(?=>> )")
_ANNOTATION = regex.compile(
    r"""(?<![\w\]])\[[^\[\]]*\] | 【[^【】]*】 | [♩-♬🎵🎶]
    | \( [^()\p{Ll}]* \p{Lu}{2} [^()\p{Ll}]* \) | \([VO]\.[OSC]\.\)
    # Other brackets may be speech, unless they stand apart from the sentences.
    | (?<=^[-‐–—> ]*|[.?!…:)\]]\ +) (?: \([^()]*\) | （[^（）]*） | \*[^*]+\*(?=\ *$) )
    | (?<=^[-‐–—> ]*\p{Lu}[\p{Lu} ]+) \([^()]*\) (?=:)""",
    regex.VERBOSE | regex.MULTILINE,
)


class Line(NamedTuple):
    text: str
    speaker: str


@dataclass
class Caption:
    """What is on the screen between two times, in seconds."""

    start: float
    end: float
    lines: tuple[Line, ...]


@dataclass(frozen=True)
class Cue:
    """What one speaker says between two times, in seconds."""

    start: float
    end: float
    text: str
    speaker: str = ""


def spoken(captions: list[Caption], *, scrolling: bool) -> list[Cue]:
    """`scrolling` says that a caption begins with the last one's lines, even after a pause."""
    captions = _joined(sorted((c for c in captions if c.lines), key=lambda c: c.start))
    scrolled = sum(0 < _overlap(a.lines, b.lines) < len(b.lines) for a, b in pairwise(captions))
    captions = _new_lines(captions, scrolling or scrolled > max(1, len(captions) / 4))
    # Among capitals, a word before a colon is a name only if it comes again, or after a mark.
    capitals = 2 * sum(caption.lines[-1].text.isupper() for caption in captions) > len(captions)
    labels = Counter(m[1] for c in captions for line in c.lines if (m := LABEL.match(line.text)))
    doubtful = {label for label, count in labels.items() if capitals and count == 1}
    return [
        Cue(caption.start, caption.end, *turn)
        for caption in captions
        for turn in _turns(caption.lines, doubtful)
    ]


def _joined(captions: list[Caption]) -> list[Caption]:
    """One for each run of equal captions: outlines, fades and highlights draw a text many times."""
    kept: list[Caption] = []
    latest: dict[tuple[Line, ...], Caption] = {}
    for caption in captions:
        same = latest.get(caption.lines)
        if same and caption.start <= same.end + TOUCHING:
            same.end = max(same.end, caption.end)
        else:
            latest[caption.lines] = caption
            kept.append(caption)
    return kept


def _new_lines(captions: list[Caption], scrolling: bool) -> list[Caption]:
    """Each caption without the lines that stay on the screen from the one before."""
    kept = [replace(caption) for caption in captions[:1]]
    for before, caption in pairwise(captions):
        old, lines = before.lines, caption.lines
        touching = caption.start <= before.end + TOUCHING
        if touching and _grown(old, lines) and kept[-1].lines[-1] == old[-1]:
            kept[-1] = Caption(kept[-1].start, caption.end, (*kept[-1].lines[:-1], lines[-1]))
            continue
        if (touching or (scrolling and len(lines) > 1)) and (stay := _overlap(old, lines)):
            lines = lines[stay:]
        elif touching and ({*old} <= {*lines} or {*lines} <= {*old}):
            lines = tuple(line for line in lines if line not in old)
        if lines:
            kept.append(replace(caption, lines=lines))
    return kept


def _overlap(old: tuple[Line, ...], new: tuple[Line, ...]) -> int:
    """How many of the last lines have scrolled up to be the first."""
    return next((n for n in range(min(len(old), len(new)), 0, -1) if old[-n:] == new[:n]), 0)


def _grown(old: tuple[Line, ...], new: tuple[Line, ...]) -> bool:
    """Live captions show a line word by word."""
    before, after = old[-1], new[-1]
    longer = after.text.startswith(before.text) and after.text != before.text
    return longer and old[:-1] == new[:-1] and before.speaker == after.speaker


def _turns(lines: tuple[Line, ...], doubtful: set[str]) -> Iterator[Line]:
    """A voice, a label or a dash begins a turn."""
    for voice, own in groupby(lines, lambda line: line.speaker):
        text = _ANNOTATION.sub(" ", "\n".join(line.text for line in own))
        turns: list[tuple[list[str], str]] = [([], voice)]
        for line in text.split("\n"):
            line = " ".join(line.split())
            for part in _INNER_DASH.split(line) if _DASH.match(line) or ">>" in line else [line]:
                dash = _DASH.match(part)
                part = part[dash.end() :] if dash else part
                label = LABEL.match(part)
                if label and (dash or label[1] not in doubtful):
                    turns.append(([], voice or label[1]))
                    part = part[label.end() :]
                elif dash:
                    turns.append(([], voice))
                turns[-1][0].append(part.removeprefix(": ") if not turns[-1][0] else part)
        for parts, speaker in turns:
            if (said := " ".join(filter(None, parts))).strip("#:\u200b "):
                yield Line(said, speaker)
