"""The words of a training split, and their vectors from GloVe's, word2vec's or DualVD's files."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.visdial.dialogs import Dialogs
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reading import open_text, read_json, read_lines
from mmdial_fairseq.text.tokenizers import ANY_SCRIPT, tokenize
from mmdial_fairseq.text.vocabulary import SPECIALS, Vocabulary


def build_vocabulary(dialogs: Dialogs, min_count: int, tokenizer: str = ANY_SCRIPT) -> Vocabulary:
    """The words said `min_count` times or more, the commonest first."""
    said = np.concatenate(list(dialogs.said().values()))
    counts: Counter[str] = Counter()
    sentences, uses = np.unique(said, return_counts=True)
    for sentence, times in zip(sentences.tolist(), uses.tolist(), strict=True):
        for word in tokenize(dialogs.text(sentence), tokenizer):
            counts[word] += times
    words = sorted(
        (word for word in counts if counts[word] >= min_count),
        key=lambda word: (-counts[word], word),
    )
    return Vocabulary((*SPECIALS, *words), tokenizer)


WORD2VEC_HEADER = re.compile(r"(\d+)\s+\d+")
FIELD = re.compile(r"[^ \t\r\n]+")  # a word may hold a no-break space
NUMBER = re.compile(r"[-+]?\.?\d[\d.eE+-]*")
WHOLE_FILE = 2**27  # bytes; a larger text file is streamed


def read_word_vectors(path: Path, symbols: Sequence[str]) -> NDArray[np.float32]:
    """A row for each symbol: NaN for one that the file lacks."""
    rows = {symbol: row for row, symbol in enumerate(symbols)}
    found: dict[int, NDArray[np.float32]] = {}
    entries = _json_entries if path.suffix.lower() == ".json" else _text_entries
    width = None
    for place, word, values in entries(path, rows):
        vector = _vector(values, place)
        width = width or len(vector)
        if len(vector) != width:
            raise _uneven(place, width, len(vector))
        found.setdefault(rows[word], vector)
    if width is None:
        raise InputError(
            f"{path}: it has a vector for none of the dialogs' words, which are lower-case."
        )
    table = np.full((len(symbols), width), np.nan, np.float32)
    table[list(found)] = list(found.values())
    return table


def _uneven(place: str, expected: int, found: int) -> InputError:
    return InputError(f"{place}: expected {expected} numbers, found {found}. Is the file cut off?")


def _vector(values: Any, place: str) -> NDArray[np.float32]:
    try:
        with np.errstate(over="ignore"):
            vector = np.array(values, np.float32).ravel()
        if len(vector) and np.isfinite(vector).all():
            return vector
    except TypeError, ValueError:
        pass
    raise InputError(f"{place}: expected a word and then its vector, as finite numbers.")


def _json_entries(path: Path, wanted: Container[str]) -> Iterator[tuple[str, str, Any]]:
    table = read_json(path)
    if not isinstance(table, dict):
        raise InputError(f"{path}: expected an object from each word to its vector.")
    return ((f"{path}, word {word!r}", word, table[word]) for word in table if word in wanted)


def _text_entries(path: Path, wanted: Container[str]) -> Iterator[tuple[str, str, Any]]:
    """Only the wanted lines and the last are split whole: a file may have millions."""
    width, rows, announced, last = 0, 0, 0, ""
    for number, line in enumerate(_lines(path), 1):
        if not width and (header := WORD2VEC_HEADER.fullmatch(line.strip())):
            announced = int(header[1])
        elif line.strip():
            width, rows, last = width or len(FIELD.findall(line)) - 1, rows + 1, line
            if next(FIELD.finditer(line))[0] in wanted:
                word, *values = FIELD.findall(line)
                # GloVe's 840B file has words with spaces, such as ". . ."
                if len(values) > width and not NUMBER.fullmatch(values[0]):
                    continue
                if len(values) != width:
                    raise _uneven(f"{path}, line {number}", width, len(values))
                yield f"{path}, line {number}", word, values
    if rows < announced or (rows and len(FIELD.findall(last)) <= width):
        raise InputError(f"{path} is cut off after {rows:,} words. Fetch it again.")


def _lines(path: Path) -> Iterator[str]:
    if path.stat().st_size <= WHOLE_FILE:
        yield from read_lines(path)
    else:
        with open_text(path) as file:
            yield from file
