"""All of the paper's text metrics, for any choice among a pool of candidate replies."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from scipy.sparse import csr_array

from mmdial_fairseq.compat.startup import worker_start_method
from mmdial_fairseq.metrics.bleu import BLEU_STATISTICS, bleu
from mmdial_fairseq.metrics.bootstrap import Score, bootstrap
from mmdial_fairseq.metrics.ngrams import MAX_ORDER, match_ngrams, stem_tokenizer, word_tokenizer


class CandidateMetrics:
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


def rouge_scores(hypotheses: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """ROUGE-1 to ROUGE-4 from 0 to 1, a row for each sentence."""
    statistics = match_ngrams(hypotheses, references, stem_tokenizer()).statistics
    matched, hypothesis, reference = statistics.transpose(1, 0, 2)
    return 2 * matched / np.maximum(hypothesis + reference, 1)


def distinct(counts: csr_array) -> float:
    """Dist-n from 0 to 1."""
    return int(np.count_nonzero(np.bincount(counts.indices))) / max(int(counts.sum()), 1)


def distinct_shares(counts: csr_array, groups: np.ndarray) -> np.ndarray:
    """Split the number of distinct n-grams over the sentences, so that it can be resampled.

    Counting again in each resample would be far too low, since a resample repeats a third of its
    groups. Instead a group is credited with the n-grams that would go if it were left out, and
    all groups share the rest equally. Resampling these shares gives the jackknife's variance.
    """
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sentences = np.arange(len(group))
    used = (csr_array((np.ones(len(group)), (group, sentences))) @ counts) > 0  # (groups, n-grams)
    users = used.sum(axis=0)
    credit = used @ (users == 1).astype(float) + np.count_nonzero(users > 1) / len(sizes)
    return (credit / sizes)[group]
