"""BLEU-n as the paper reports it: cumulative, over the corpus, cased and unsmoothed."""

from collections.abc import Sequence
from importlib.metadata import version

import numpy as np
from sacrebleu.metrics.bleu import BLEU

from mmdial_fairseq.metrics.ngrams import MAX_ORDER, match_ngrams, word_tokenizer

BLEU_STATISTICS = 3 * MAX_ORDER


def bleu_statistics(
    hypotheses: Sequence[str], references: Sequence[str], *, pretokenized: bool
) -> np.ndarray:
    """A row of `BLEU_STATISTICS` counts for each sentence. Any sum of rows goes to `bleu`."""
    match = match_ngrams(hypotheses, references, word_tokenizer(pretokenized))
    return match.statistics.reshape(-1, BLEU_STATISTICS)


def bleu(totals: np.ndarray, order: int = 4) -> float:
    """BLEU of the given order, from 0 to 100, with the brevity penalty."""
    matched, hypothesis, reference = np.reshape(totals, (3, MAX_ORDER)).astype(int).tolist()
    return BLEU.compute_bleu(
        matched[:order],
        hypothesis[:order],
        sys_len=hypothesis[0],
        ref_len=reference[0],
        smooth_method="none",
        max_ngram_order=order,
    ).score


def bleu_signature(pretokenized: bool) -> str:
    """The settings that two BLEU scores must share to be comparable, in sacrebleu's notation."""
    tokenizer = "none" if pretokenized else f"sacremoses-{version('sacremoses')}+char"
    return f"nrefs:1|case:mixed|eff:no|tok:{tokenizer}|smooth:none|version:{version('sacrebleu')}"
