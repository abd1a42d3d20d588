"""ROUGE-n: the F-measure of each sentence on stemmed words. A corpus scores their mean."""

from collections.abc import Sequence

import numpy as np

from mmdial_fairseq.metrics.ngrams import match_ngrams
from mmdial_fairseq.metrics.tokens import stem_tokenizer


def rouge_scores(hypotheses: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """ROUGE-1 to ROUGE-4 from 0 to 1, a row for each sentence."""
    statistics = match_ngrams(hypotheses, references, stem_tokenizer()).statistics
    matched, hypothesis, reference = statistics.transpose(1, 0, 2)
    return 2 * matched / np.maximum(hypothesis + reference, 1)
