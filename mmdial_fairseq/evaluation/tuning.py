"""Choosing MI's weights on N-best lists, for the text metrics or for those of ranking."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import comb

import numpy as np

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.predictions import Output, Prediction
from mmdial_fairseq.metrics.bootstrap import Scores
from mmdial_fairseq.metrics.ranking import bootstrap_rounds, ndcg, retrieval_metrics, round_metrics
from mmdial_fairseq.metrics.text import CandidateMetrics
from mmdial_fairseq.text.keys import tiebreak_of

GRID_POINTS = 300
MOVES = (10, 5, 2, 1)  # hundredths of the whole
FINE_MOVES = (200, 100, 50, 20, 10, 5, 2)  # thousandths, for terms that have scales of their own


class Lists:
    """N-best lists as arrays. Weights here are for the terms in `names`, those that were given."""

    def __init__(self, output: Output) -> None:
        self.output = output
        lists = [self.ordered(reply) for reply in self.output.replies]
        replies = zip(self.output.replies, lists, strict=True)
        self.hypotheses = [reply.hypotheses[place] for reply, order in replies for place in order]
        terms = np.array([[*each.terms.values()] for each in self.hypotheses], dtype=float)
        self.given, first = ~np.isnan(terms[0]), self.hypotheses[0]
        self.names = [name for name, term in first.terms.items() if term is not None]
        self.signed = np.isin(self.names, list(first.own))  # the paper's terms are never negative
        sizes = np.array(list(map(len, lists)))
        self.starts, columns = np.cumsum(sizes) - sizes, np.arange(sizes.max())
        self.real = columns < sizes[:, None]
        places = self.starts[:, None] + columns * self.real
        self.terms = terms.T[self.given].take(places, axis=1)  # (terms, lists, hypotheses)

    def ordered(self, reply: Prediction) -> Sequence[int]:
        """The places of its hypotheses, in the order that decides a tie."""
        return range(len(reply.hypotheses))

    def weighted(self, weights: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        total = np.where(self.real[rows], 0.0, -np.inf)
        # Not a matrix product, which may round equal rows differently.
        for weight, term in zip(weights, self.terms, strict=True):
            if weight:
                total += weight * term[rows]
        return total

    def merit(self, metric: str, weights: np.ndarray) -> tuple[float, ...]:
        raise NotImplementedError

    def guesses(self, metric: str) -> list[np.ndarray]:
        """Weights to try beside the grid's."""
        return []

    def scores(self, weights: np.ndarray) -> Scores:
        raise NotImplementedError


class WrittenLists(Lists):
    """Of `fairseq-generate`. Each list's winner is scored as text."""

    def __init__(self, output: Output, pretokenized: bool, min_dist2: float = 0) -> None:
        super().__init__(output)
        references = [reply.reference for reply in self.output.replies for _ in reply.hypotheses]
        texts = [each.text for each in self.hypotheses]
        self._metrics = CandidateMetrics(texts, references, pretokenized=pretokenized)
        self.min_dist2 = min_dist2

    def _winners(self, weights: np.ndarray) -> np.ndarray:
        return self.starts + self.weighted(weights).argmax(1)

    def merit(self, metric: str, weights: np.ndarray) -> tuple[float, ...]:
        """First come up to the floor, then raise the metric."""
        rows = self._winners(weights)
        dist2 = min(self._metrics.score("dist2", rows), self.min_dist2) if self.min_dist2 else 0
        return dist2, self._metrics.score(metric, rows)

    def scores(self, weights: np.ndarray) -> Scores:
        return self._metrics.estimate(self._winners(weights), self.output.episodes)

    def replies(self, weights: np.ndarray) -> list[Prediction]:
        pairs = zip(self.output.replies, self._winners(weights), strict=True)
        return [replace(reply, text=self.hypotheses[row].text) for reply, row in pairs]


class RankedLists(Lists):
    """Of `mmdial rank`. Each list is scored by where its true and its relevant options come."""

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self.truth = np.zeros(len(self.real), np.int64)
        self.relevance = np.zeros(self.real.shape)
        for row, reply in enumerate(self.output.replies):
            if reply.truth is None:
                raise InputError(
                    f"{output.path} has no true options. Write it with `mmdial rank --nbest-out`."
                )
            order = self.ordered(reply)
            self.truth[row] = order.index(reply.truth)
            if reply.relevance:
                self.relevance[row, : len(order)] = np.take(reply.relevance, order)

    def ordered(self, reply: Prediction) -> list[int]:
        hashes = [tiebreak_of(each.text) for each in reply.hypotheses]
        return np.argsort(hashes, kind="stable").tolist()

    def _ranks(self, weights: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.argsort(-self.weighted(weights, rows), kind="stable").argsort() + 1

    def _true_ranks(self, weights: np.ndarray) -> np.ndarray:
        """Those of `_ranks` that the true options have, without sorting."""
        scores, truth = self.weighted(weights), self.truth[:, None]
        true, earlier = np.take_along_axis(scores, truth, 1), np.arange(scores.shape[1]) < truth
        return 1 + ((scores > true) | (scores == true) & earlier).sum(1)

    def _rows(self, metric: str) -> np.ndarray | slice:
        if metric != "ndcg":
            return slice(None)
        if not self.relevance.any():
            raise InputError(
                f"{self.output.path} has no dense annotations, which NDCG needs. Prepare its split "
                "with --dense, and rank again."
            )
        return np.flatnonzero(self.relevance.any(1))

    def merit(self, metric: str, weights: np.ndarray) -> tuple[float, ...]:
        if metric != "ndcg":
            return (float(retrieval_metrics(self._true_ranks(weights))[metric].mean()),)
        rows = self._rows(metric)
        return (float(ndcg(self._ranks(weights, rows), self.relevance[rows]).mean()),)

    def guesses(self, metric: str) -> list[np.ndarray]:
        """The weights whose softmax fits the truth best. That is convex, and a metric is not."""
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        rows = self._rows(metric)
        terms, real = self.terms[:, rows], self.real[rows]
        targets = self.relevance[rows] if metric == "ndcg" else np.eye(real.shape[1])[self.truth]
        targets = targets / targets.sum(1, keepdims=True)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            log_p = log_softmax(np.where(real, np.tensordot(weights, terms, 1), -1e9), axis=1)
            slopes = np.tensordot(terms, np.exp(log_p) - targets, 2)
            return -(targets * log_p).sum() / len(real), slopes / len(real)

        bounds = [(None if signed else 0, None) for signed in self.signed]
        return [minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x]

    def scores(self, weights: np.ndarray) -> Scores:
        by_round = round_metrics(self._ranks(weights), self.truth, self.relevance)
        return bootstrap_rounds(by_round, self.output.episodes)


@dataclass(frozen=True)
class Tuning:
    weights: np.ndarray
    given: np.ndarray  # which places of `--mi-weights` they take

    @property
    def all_weights(self) -> list[float]:
        weights = np.zeros(len(self.given))
        weights[self.given] = self.weights
        return weights.tolist()

    @property
    def mi_weights(self) -> str:
        """The value for `--mi-weights`."""
        return ",".join(f"{weight:g}" for weight in self.all_weights)

    def alone(self) -> np.ndarray:
        """A row of weights for each term by itself, with the sign that it was given."""
        return np.diag(np.where(self.weights < 0, -1.0, 1.0))


def tune(lists: Lists, metric: str) -> Tuning:
    """Take the best of a grid, and then move one weight at a time while that gains."""
    path = lists.output.path
    if lists.output.split == "test":
        raise InputError(
            f"{path} is of the test split, whose scores weights tuned on it would flatter. "
            "Write the lists for valid (--gen-subset valid, or --split valid)."
        )
    if len(lists.names) == 1:
        raise InputError(
            f"{path} has only forward scores, so there is nothing to weigh. "
            "Write it with --backward-model, --discriminator or --mi-terms."
        )
    whole, moves = (1000, FINE_MOVES) if lists.signed.any() else (100, MOVES)

    def parts(weights: np.ndarray) -> tuple[int, ...]:
        """Whole numbers whose sizes sum to `whole`."""
        sizes = np.diff(np.round(whole * np.cumsum([0, *abs(weights)]) / abs(weights).sum()))
        return tuple(np.copysign(sizes, weights).astype(int).tolist())

    def neighbours(point: tuple[int, ...]) -> Iterator[np.ndarray]:
        for step in np.kron(
            [[move * sign] for move in moves for sign in (1, -1)], np.eye(len(point))
        ):
            yield np.where(lists.signed, point + step, (point + step).clip(min=0))

    merit: Callable[..., tuple[float, ...]]
    merit = cache(lambda point: lists.merit(metric, np.array(point) / whole))
    # `max` keeps the first of equals, and the grid starts with the forward term alone.
    grid = map(np.array, _grid(len(lists.names), _spacing(len(lists.names))))
    best = max((parts(each) for each in (*grid, *lists.guesses(metric)) if each.any()), key=merit)
    while (better := max([best, *map(parts, neighbours(best))], key=merit)) != best:
        best = better
    return Tuning(np.array(best) / whole, lists.given)


def _spacing(terms: int) -> int:
    """The finest spacing whose grid stays within `GRID_POINTS`."""
    sizes = {step: comb(100 // step + terms - 1, terms - 1) for step in (1, 5, 10, 20, 25, 50)}
    return next((step for step, size in sizes.items() if size <= GRID_POINTS), 100)


def _grid(terms: int, step: int, total: int = 100) -> Iterator[tuple[int, ...]]:
    if terms == 1:
        yield (total,)
        return
    for first in range(total, -1, -step):
        yield from ((first, *rest) for rest in _grid(terms - 1, step, total - first))
