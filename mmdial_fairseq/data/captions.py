"""An image's captions as tokens, which a generator reads as the oldest turn of its context."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from mmdial_fairseq.text.tokenizers import Tokenizer

CAPTION_TOKENS = 96  # of all an image's captions together

type ReadCaptions = Callable[[np.ndarray], Sequence[Sequence[str]]]  # for each row, the best first


@dataclass(frozen=True)
class CaptionTokens:
    """A feature store whose rows are ids and then padding. With no caption, it is all padding."""

    captions: ReadCaptions
    tokenizer: Tokenizer
    max_captions: int

    def read(self, rows: np.ndarray, limit: int | None = None) -> np.ndarray:
        texts = [". ".join(each[: self.max_captions]) for each in self.captions(rows)]
        tokens = np.full((len(rows), CAPTION_TOKENS), self.tokenizer.pad)
        for row, ids in zip(tokens, self.tokenizer.to_ids(texts) if texts else (), strict=True):
            if words := ids[:-1][: CAPTION_TOKENS - 1]:
                row[: len(words) + 1] = *words, self.tokenizer.eos
        return tokens


def has_captions(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r", locking=False) as file:
        return "captions" in file


def read_captions(path: Path, rows: np.ndarray) -> list[list[str]]:
    """From the dataset that `mmdial extract --captions` writes beside the regions."""
    with h5py.File(path, "r", locking=False) as file:
        stored = file["captions"].asstr("utf-8", "ignore")
        return [list(filter(None, np.atleast_1d(stored[row]))) for row in rows]
