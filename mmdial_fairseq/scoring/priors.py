"""Terms that need no model. They offset likelihood's liking for short and common replies."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from mmdial_fairseq.metrics.ngrams import word_tokenizer
from mmdial_fairseq.scoring.scorer import Candidates, Scorer, register_scorer
from mmdial_fairseq.text.keys import key_of


@register_scorer("length")
class Length(Scorer):
    """The number of words and marks."""

    def score(self, candidates: Candidates) -> list[float]:
        split = word_tokenizer(pretokenized=False)
        return [len(split(reply)) for reply in candidates.replies]


@dataclass(frozen=True)
class Frequency(Scorer):
    """log(1 + the number of times that the whole reply was given in train)."""

    counts: Mapping[int, int]  # by the text's key

    def score(self, candidates: Candidates) -> list[float]:
        return [math.log1p(self.counts.get(key_of(reply), 0)) for reply in candidates.replies]
