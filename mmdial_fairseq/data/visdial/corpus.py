"""Dialogs with their sentences as tokens, and where they lie in a prepared directory."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.ragged import Ragged, load_array, offsets_of
from mmdial_fairseq.data.visdial.dialogs import Dialogs
from mmdial_fairseq.text.keys import tiebreak_of
from mmdial_fairseq.text.tokenizers import Tokenizer


@dataclass(frozen=True)
class Corpus:
    dialogs: Dialogs
    tokens: Ragged  # by sentence id; an empty sentence is one end-of-sentence token
    tiebreaks: NDArray[np.uint32]  # by sentence id: a hash of the text

    @classmethod
    def encode(cls, dialogs: Dialogs, tokenizer: Tokenizer) -> Corpus:
        tokens: list[int] = []
        lengths, hashes = [], []
        for text in dialogs.texts():
            words = tokenizer.lookup(tokenizer.split(text)) or [tokenizer.eos]
            tokens += words
            lengths.append(len(words))
            hashes.append(tiebreak_of(text))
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


def dialogs_folder(split: str) -> str:
    return f"{split}.dialogs"


def features_folder(split: str, feature_set: str) -> str:
    return f"{split}.{feature_set}.features"


def vectors_file(table: str) -> str:
    """`table` is glove or elmo. It has a row for each symbol: NaN for a word that it lacked."""
    return f"{table}.npy"


def dialogs_path(manifest: Manifest, split: str) -> Path:
    return manifest.directory / dialogs_folder(manifest.split_name(split))


def load_corpus(manifest: Manifest, split: str) -> Corpus:
    path = dialogs_path(manifest, split)
    corpus = Corpus.load(path)
    manifest.verify(path.name)
    return corpus


def load_vectors(manifest: Manifest, table: str) -> NDArray[np.float32]:
    manifest.verify(vectors_file(table))
    return load_array(manifest.directory / vectors_file(table))
