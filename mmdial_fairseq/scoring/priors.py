"""Terms that need no model. They offset likelihood's liking for short and common replies."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from mmdial_fairseq.metrics.ngrams import word_tokenizer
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
    columns: dict[object, int] = {}
    rows = []
    for words in map(word_tokenizer(pretokenized=False), replies):
        # An n-gram's second use has a column of its own, so a product counts clipped matches.
        counts = Counter([*words, *pairwise(words)])
        uses = [(ngram, use) for ngram, count in counts.items() for use in range(count)]
        rows.append([columns.setdefault(use, len(columns)) for use in uses])
    has = np.zeros((len(rows), len(columns)))
    for row, found in zip(has, rows, strict=True):
        row[found] = 1
    sizes = has.sum(1)
    f1 = 2 * (has @ has.T) / np.maximum(sizes[:, None] + sizes, 1)
    return ((f1.sum(1) - f1.diagonal()) / max(len(rows) - 1, 1)).tolist()


@dataclass(frozen=True)
class Frequency(Scorer):
    """log(1 + the number of times that the whole reply was given in train)."""

    counts: Mapping[int, int]  # by the text's key

    def score(self, candidates: Candidates) -> list[float]:
        return [math.log1p(self.counts.get(key_of(reply), 0)) for reply in candidates.replies]
