"""Symbols and the tokenizer that makes them, as one value that fits in a checkpoint."""

import functools
import zlib
from dataclasses import dataclass
from pathlib import Path

from mmdial_fairseq.errors import DamagedDirectory

SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")  # fairseq's, in its order
SEPARATOR = "[SEP]"  # between the turns of a context, where it is shown or typed
DICTIONARY = "dict.txt"


@dataclass(frozen=True)
class Vocabulary:
    symbols: tuple[str, ...]  # our own begin with the specials
    # "sentencepiece", "moses-bpe" (OpenViDial's own), "unicode-words", "words" or "pretrained"
    tokenizer: str
    model: bytes = b""  # the sentencepiece model, the BPE codes, or a pretrained tokenizer
    pretokenized: bool = False  # the text was split into words before we saw it

    def __len__(self) -> int:
        return len(self.symbols)

    @property
    def pretrained(self) -> bool:
        """Such a vocabulary comes with its model, and DATA's text is tokenized again for it."""
        return self.tokenizer == "pretrained"

    @functools.cached_property
    def checksum(self) -> int:
        return zlib.crc32("\n".join(self.symbols).encode() + self.model)


def read_symbols(directory: Path) -> tuple[str, ...]:
    """The symbols of a directory's fairseq dictionary, whose lines are `symbol count`."""
    path = directory / DICTIONARY
    try:
        lines = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    except (OSError, UnicodeError) as error:
        raise DamagedDirectory.because(f"{path}: cannot read the dictionary ({error})") from None
    return SPECIALS + tuple(line.rstrip(" ").rpartition(" ")[0] for line in lines if line)


def write_symbols(directory: Path, symbols: tuple[str, ...]) -> None:
    lines = "".join(f"{symbol} 1\n" for symbol in symbols[len(SPECIALS) :])
    (directory / DICTIONARY).write_text(lines, encoding="utf-8")
