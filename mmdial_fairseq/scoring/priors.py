"""Terms that need no model. They offset likelihood's liking for short and common replies."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from mmdial_fairseq.metrics.ngrams import match_ngrams, word_tokenizer
from mmdial_fairseq.scoring.scorer import Candidates, Scorer, register_scorer
from mmdial_fairseq.text.keys import key_of


@register_scorer("length")
class Length(Scorer):
    """The number of words and marks."""

    def score(self, candidates: Candidates) -> list[float]:
        split = word_tokenizer(pretokenized=False)
        return [len(split(reply)) for reply in candidates.replies]


@register_scorer("consensus")
class Consensus(Scorer):
    """How like its context's other candidates a reply is. This is minimum Bayes risk decoding."""

    def score(self, candidates: Candidates) -> list[float]:
        lists = groupby(zip(candidates.owners, candidates.replies, strict=True), lambda x: x[0])
        return [each for _, pairs in lists for each in agreement([reply for _, reply in pairs])]


def agreement(replies: Sequence[str]) -> list[float]:
    """Each reply's mean F1 with the others, over words and pairs of words together."""
    count, split = len(replies), word_tokenizer(pretokenized=False)
    each = [reply for reply in replies for _ in range(count)]
    statistics = match_ngrams(each, [*replies] * count, split).statistics
    matched, ours, theirs = statistics[..., :2].sum(2).T.reshape(3, count, count)
    f1 = 2 * matched / np.maximum(ours + theirs, 1)
    return ((f1.sum(1) - f1.diagonal()) / max(count - 1, 1)).tolist()


@dataclass(frozen=True)
class Frequency(Scorer):
    """log(1 + the number of times that the whole reply was given in train)."""

    counts: Mapping[int, int]  # by the text's key

    def score(self, candidates: Candidates) -> list[float]:
        return [math.log1p(self.counts.get(key_of(reply), 0)) for reply in candidates.replies]
