"""VisDial's dialogs as episodes of turns, for the generators and their scorers.

An episode is the caption, and then each question and its answer.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.features import FeatureStore, Reindexed
from mmdial_fairseq.data.openvidial.turns import Turns
from mmdial_fairseq.data.ragged import offsets_of
from mmdial_fairseq.data.visdial.corpus import Corpus
from mmdial_fairseq.data.visdial.dialogs import UNKNOWN, Dialogs
from mmdial_fairseq.data.visdial.regions import RegionFiles
from mmdial_fairseq.text.tokenizers import MAX_TURN_TOKENS, Tokenizer


@dataclass(frozen=True, eq=False)
class Rounds:
    """What the turns' positions are in the dialogs."""

    dialogs: Dialogs
    sentences: NDArray[np.int64]  # by position; UNKNOWN for an answer that is withheld
    answers: NDArray[np.int64]  # by round: its answer's position

    @classmethod
    def of(cls, dialogs: Dialogs) -> Rounds:
        rounds = np.arange(len(dialogs.questions))
        answers = 2 * rounds + dialogs.dialog_of(rounds) + 2
        sentences = np.empty(2 * len(rounds) + len(dialogs), np.int64)
        sentences[answers[dialogs.first_rounds[:-1]] - 2] = dialogs.captions
        sentences[answers - 1], sentences[answers] = dialogs.questions, dialogs.answers
        return cls(dialogs, sentences, answers)

    def text(self, position: int) -> str:
        sentence = self.sentences[position]
        return "" if sentence == UNKNOWN else self.dialogs.text(sentence)

    def at(self, positions: NDArray) -> NDArray[np.int64]:
        """The rounds whose answers lie there."""
        return np.searchsorted(self.answers, positions)

    def details(self, position: int) -> dict[str, Any]:
        """What an N-best file says of an answer, beyond what it says of any reply."""
        ((image_id, round_id),) = self.dialogs.names(self.at(np.array([position])))
        withheld = {"reference": None} if self.sentences[position] == UNKNOWN else {}
        return {"image_id": image_id, "round_id": round_id, **withheld}


def rounds_of(turns: Turns) -> Rounds:
    assert isinstance(turns.original, Rounds)
    return turns.original


def dialog_turns(corpus: Corpus, tokenizer: Tokenizer, wanted: NDArray[np.int64]) -> Turns:
    """The answers of the rounds `wanted` are the replies."""
    rounds, tokens = Rounds.of(corpus.dialogs), corpus.tokens
    sentences = rounds.sentences.clip(min=0)
    blank = (rounds.sentences == UNKNOWN) | (
        tokens.values[tokens.offsets[sentences]] == tokenizer.eos
    )
    words = tokens.take(sentences, tokens.lengths(sentences).clip(max=MAX_TURN_TOKENS - 1) * ~blank)
    return Turns(
        np.insert(words.values, words.offsets[1:], tokenizer.eos),
        offsets_of(words.lengths() + 1),
        tokenizer,
        np.arange(len(sentences)),
        1 + 2 * np.diff(corpus.dialogs.first_rounds),
        rounds,
        captioned=True,
        replies=rounds.answers[wanted],
    )


def region_mean(regions: np.ndarray) -> np.ndarray:
    """(..., K, D) -> (..., D), without the padding."""
    return regions.sum(-2, np.float32) / regions.any(-1).sum(-1, np.float32, keepdims=True).clip(1)


@dataclass(frozen=True)
class _RegionMeans:
    regions: FeatureStore

    def read(self, rows: np.ndarray, limit: int | None = None) -> np.ndarray:
        return region_mean(self.regions.read(rows))


def image_stores(regions: RegionFiles, turns: Turns) -> Mapping[str, FeatureStore]:
    """By position. An image's `features` are the mean of its regions."""
    stores: dict[str, FeatureStore] = {}
    for name, file in regions.files.items():
        store = Reindexed(file, regions.rows[name][turns.episode])
        stores[name] = _RegionMeans(store) if name == "features" else store
    return stores


@dataclass(frozen=True)
class Scenes:
    """What a DualVD is shown of the image at each position."""

    dialogs: Dialogs
    regions: RegionFiles
    turns: Turns

    def read(self, positions: np.ndarray) -> list[dict[str, Any]]:
        owners, places = np.unique(self.turns.episode[positions], return_inverse=True)
        both = zip(self.regions.read(owners), self.dialogs.dense_texts(owners), strict=True)
        scenes = [{**regions, "captions": captions} for regions, captions in both]
        return [scenes[place] for place in places]
