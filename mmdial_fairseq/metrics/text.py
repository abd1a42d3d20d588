"""All of the paper's text metrics, for any choice among a pool of candidate replies."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from mmdial_fairseq.compat.startup import worker_start_method
from mmdial_fairseq.metrics.bleu import BLEU_STATISTICS, bleu
from mmdial_fairseq.metrics.bootstrap import Score, bootstrap
from mmdial_fairseq.metrics.distinct import distinct, distinct_shares
from mmdial_fairseq.metrics.ngrams import MAX_ORDER, match_ngrams
from mmdial_fairseq.metrics.rouge import rouge_scores
from mmdial_fairseq.metrics.tokens import word_tokenizer


class Candidates:
    """Hypotheses beside their references, tokenised and counted once.

    A system is a choice of `rows`: one candidate for each context.
    """

    def __init__(self, hypotheses: Sequence[str], references: Sequence[str], *, pretokenized: bool):
        context = get_context(worker_start_method())
        with ProcessPoolExecutor(1, context) as another_core:  # ROUGE has its own tokenizer
            rouge = another_core.submit(rouge_scores, hypotheses, references)
            match = match_ngrams(hypotheses, references, word_tokenizer(pretokenized))
        self._bleu = match.statistics.reshape(-1, BLEU_STATISTICS)
        self._counts, self._rouge = match.hypothesis_counts, rouge.result()

    def score(self, metric: str, rows: np.ndarray) -> float:
        """One metric, such as `bleu2`, at no more cost than it needs."""
        family, order = metric[:-1], int(metric[-1])
        if family == "bleu":
            return bleu(self._bleu[rows].sum(axis=0), order)
        if family == "dist":
            return distinct(self._counts[order - 1][rows])
        return float(self._rouge[rows, order - 1].mean())

    def estimate(self, rows: np.ndarray, episodes: np.ndarray) -> dict[str, Score]:
        """Every metric and the mean length, resampling whole episodes."""
        shares = [distinct_shares(counts[rows], episodes) for counts in self._counts]
        columns = (self._bleu[rows], *shares, self._rouge[rows], np.ones(len(rows)))
        return bootstrap(np.column_stack(columns), _metrics, episodes)


def _metrics(totals: np.ndarray) -> dict[str, float]:
    counts = totals[:BLEU_STATISTICS]
    ngrams = counts.reshape(3, MAX_ORDER)[1]
    distinct_ngrams, rouge = totals[BLEU_STATISTICS:-1].reshape(2, MAX_ORDER)
    replies = totals[-1]
    return {
        **{f"bleu{n}": bleu(counts, n) for n in (1, 2, 4)},
        **{f"dist{n}": distinct_ngrams[n - 1] / max(ngrams[n - 1], 1) for n in (1, 2, 3, 4)},
        **{f"rouge{n}": rouge[n - 1] / replies for n in (1, 2, 4)},
        "length": ngrams[0] / replies,
    }
