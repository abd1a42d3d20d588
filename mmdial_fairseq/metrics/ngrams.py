"""The tokens that each metric counts, and a corpus's n-grams as sparse matrices."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import regex

from mmdial_fairseq.text.scripts import CHARACTER, MARK, WORD

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_ORDER = 4


class NgramMatch(NamedTuple):
    """Hypotheses against their references. The last axis of `statistics` is the order."""

    statistics: np.ndarray  # (sentences, 3, order): matched, hypothesis and reference n-grams
    hypothesis_counts: list[csr_array]  # for each order, (sentences, n-grams)


def match_ngrams(
    hypotheses: Sequence[str], references: Sequence[str], tokenize: SplitWords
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


SplitWords = Callable[[str], list[str]]

# No rule of Moses looks across a space between two letters, and the pieces repeat a great deal.
SAFE_CUT = re.compile("(?<=[a-zA-Z]) (?=[a-zA-Z])")
# What Moses puts spaces around. Its own rule takes a Thai or kana sentence for one word, and
# cuts other words apart at a combining mark or at a letter newer than its tables.
STANDS_ALONE = rf"({CHARACTER}|\p{{L}}{MARK}*(*SKIP)(*FAIL)|[^\p{{Alphabetic}}\p{{Nd}}\s.'`,-])"


@cache
def word_tokenizer(pretokenized: bool) -> SplitWords:
    """The cased Moses tokens that BLEU and Dist count."""
    if pretokenized:
        return str.split

    from sacremoses import MosesTokenizer

    moses = MosesTokenizer(lang="en")
    moses.PAD_NOT_ISALNUM = regex.compile(STANDS_ALONE), r" \1 "
    # Each call of these two builds a set of thousands of letters.
    moses.islower = cache(moses.islower)
    moses.isanyalpha = cache(moses.isanyalpha)
    tokenize = lru_cache(2**18)(partial(moses.tokenize, escape=False))
    return lambda text: [
        token
        for piece in SAFE_CUT.split(unicodedata.normalize("NFC", text))
        for token in tokenize(piece)
    ]


@cache
def stem_tokenizer() -> SplitWords:
    """ROUGE's tokens: lower-case words and numbers, stemmed from four characters up."""
    from nltk.stem.porter import PorterStemmer

    stem = cache(PorterStemmer().stem)
    find_words = regex.compile(WORD).findall

    def tokenize(text: str) -> list[str]:
        words = find_words(unicodedata.normalize("NFC", text.casefold()))
        return [stem(word) if len(word) > 3 else word for word in words]

    return tokenize
