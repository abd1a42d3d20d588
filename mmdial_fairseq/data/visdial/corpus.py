"""Dialogs with their sentences as tokens."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.visdial.dialogs import Dialogs
from mmdial_fairseq.data.visdial.ragged import Ragged, load_array, offsets_of
from mmdial_fairseq.data.visdial.words import tokenize
from mmdial_fairseq.data.vocabulary import EOS, UNK, Vocabulary


@dataclass(frozen=True)
class Corpus:
    dialogs: Dialogs
    tokens: Ragged  # by sentence id; an empty sentence is one end-of-sentence token
    tiebreaks: NDArray[np.uint32]  # by sentence id: a hash of the text

    @classmethod
    def encode(cls, dialogs: Dialogs, vocabulary: Vocabulary) -> Corpus:
        ids = {symbol: index for index, symbol in enumerate(vocabulary.symbols)}
        tokens: list[int] = []
        lengths, hashes = [], []
        for text in dialogs.texts():
            words = [ids.get(word, UNK) for word in tokenize(text, vocabulary.tokenizer)] or [EOS]
            tokens += words
            lengths.append(len(words))
            hashes.append(zlib.crc32(text.encode()))
        return cls(
            dialogs,
            Ragged(np.array(tokens, np.int32), offsets_of(lengths)),
            np.array(hashes, np.uint32),
        )

    @classmethod
    def load(cls, directory: Path) -> Corpus:
        return cls(
            Dialogs.load(directory),
            Ragged.load(directory / "tokens"),
            load_array(directory / "tiebreaks.npy"),
        )

    def save(self, directory: Path) -> None:
        directory.mkdir()
        self.dialogs.save(directory)
        self.tokens.save(directory / "tokens")
        np.save(directory / "tiebreaks.npy", self.tiebreaks)

    def counts(self) -> dict[str, int]:
        dialogs = self.dialogs
        return {
            "dialogs": len(dialogs),
            "rounds": len(dialogs.questions),
            "rounds with options": len(dialogs.asked()),
            "annotated rounds": int(np.count_nonzero(dialogs.relevance.lengths())),
            "dense captions": len(dialogs.dense_captions.values),
        }
