"""N-gram counts of a whole corpus at once, as sparse (sentences, n-grams) matrices."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmdial_fairseq.metrics.tokens import Tokenizer

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_ORDER = 4


class NgramMatch(NamedTuple):
    """Hypotheses against their references. The last axis of `statistics` is the order."""

    statistics: np.ndarray  # (sentences, 3, order): matched, hypothesis and reference n-grams
    hypothesis_counts: list[csr_array]  # for each order, (sentences, n-grams)


def match_ngrams(
    hypotheses: Sequence[str], references: Sequence[str], tokenize: Tokenizer
) -> NgramMatch:
    """Count the n-grams that each hypothesis shares with its reference, clipped as in BLEU."""
    row_of: dict[str, int] = defaultdict(count().__next__)  # replies repeat a great deal
    pairs = zip(hypotheses, references, strict=True)
    rows = np.array([(row_of[h], row_of[r]) for h, r in pairs], dtype=np.int64).reshape(-1, 2)

    statistics = np.empty((len(rows), 3, MAX_ORDER), dtype=np.int64)
    hypothesis_counts = []
    for n, counts in enumerate(_count_ngrams([tokenize(text) for text in row_of])):
        hypothesis, reference = counts[rows[:, 0]], counts[rows[:, 1]]
        for kind, matrix in enumerate((hypothesis.minimum(reference), hypothesis, reference)):
            statistics[:, kind, n] = matrix.sum(axis=1)
        hypothesis_counts.append(hypothesis)
    return NgramMatch(statistics, hypothesis_counts)


def _count_ngrams(sentences: list[list[str]]) -> list[csr_array]:
    from scipy.sparse import csr_array

    id_of: dict[str, int] = defaultdict(count().__next__)
    tokens = np.array([id_of[token] for words in sentences for token in words], dtype=np.int64)
    lengths = np.array([len(words) for words in sentences], dtype=np.int64)
    sentence = np.repeat(np.arange(len(sentences)), lengths)
    end = np.cumsum(lengths)[sentence]

    matrices = []
    start, ngram = np.arange(len(tokens)), np.zeros_like(tokens)
    for n in range(MAX_ORDER):
        # Grow each n-gram by the token after it, where its sentence has one, and renumber.
        fits = start + n < end[start]
        start = start[fits]
        kinds, ngram = np.unique(ngram[fits] * len(id_of) + tokens[start + n], return_inverse=True)
        entries = (np.ones(len(start), dtype=np.int32), (sentence[start], ngram))
        matrices.append(csr_array(entries, shape=(len(sentences), len(kinds))))
    return matrices
