"""VisDial's ranking metrics, as one value a round so that they can be summed and resampled."""

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.metrics.bootstrap import Score, bootstrap

# The `--json` keys, with their headings in a table.
HEADINGS = {
    "mrr": "MRR",
    "r1": "R@1",
    "r5": "R@5",
    "r10": "R@10",
    "mean_rank": "Mean",
    "ndcg": "NDCG",
}


def ranks_of(scores: NDArray, tiebreaks: NDArray) -> NDArray[np.int64]:
    """Each option's rank, from 1 for the highest score. Equal scores are ordered by `tiebreaks`."""
    return np.lexsort((tiebreaks, -scores), axis=-1).argsort(axis=-1) + 1


def retrieval_metrics(true_ranks: NDArray) -> dict[str, NDArray[np.float64]]:
    """Every metric but NDCG, from the rank of each round's true answer."""
    ranks = np.asarray(true_ranks, dtype=np.float64)
    recalls = {f"r{k}": (ranks <= k).astype(np.float64) for k in (1, 5, 10)}
    return {"mrr": 1 / ranks, **recalls, "mean_rank": ranks}


def ndcg(ranks: NDArray, relevance: NDArray) -> NDArray[np.float64]:
    """NDCG over the top k, where k is the number of relevant options. Each row must have one."""
    gains = np.asarray(relevance, dtype=np.float64)
    k = (gains > 0).sum(axis=-1, keepdims=True)
    found = (gains * (ranks <= k) / np.log2(ranks + 1)).sum(axis=-1)
    ideal = (-np.sort(-gains, axis=-1) / np.log2(np.arange(gains.shape[-1]) + 2)).sum(axis=-1)
    return found / ideal


def round_metrics(
    ranks: NDArray, truth: NDArray, relevance: NDArray
) -> dict[str, NDArray[np.float64]]:
    """Every metric for each of Q rounds, and NaN where the round has nothing to be scored against.

    `ranks` and `relevance` are (Q, options). `truth` is the true option's place, or -1.
    """
    true_ranks = np.take_along_axis(ranks, truth[:, None], axis=1)[:, 0]
    metrics = {
        name: np.where(truth >= 0, values, np.nan)
        for name, values in retrieval_metrics(true_ranks).items()
    }
    annotated = relevance.any(axis=1)
    metrics["ndcg"] = np.full(len(ranks), np.nan)
    metrics["ndcg"][annotated] = ndcg(ranks[annotated], relevance[annotated])
    return metrics


def bootstrap_rounds(by_round: dict[str, NDArray], dialogs: NDArray) -> dict[str, Score]:
    """The means of those `round_metrics` that any round has, resampling whole dialogs."""
    names = [name for name, values in by_round.items() if np.isfinite(values).any()]
    values = np.array([by_round[name] for name in names]).reshape(-1, len(dialogs)).T

    def means(totals: NDArray[np.float64]) -> dict[str, float]:
        with np.errstate(invalid="ignore"):
            return dict(zip(names, np.divide(*np.split(totals, 2)), strict=True))

    return bootstrap(np.hstack([np.nan_to_num(values), np.isfinite(values)]), means, dialogs)
