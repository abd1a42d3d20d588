"""The paper's automatic metrics: comparing systems by them, and tuning MI's weights for them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations
from math import comb

import numpy as np

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.predictions import Output, Prediction
from mmdial_fairseq.metrics.bootstrap import Scores
from mmdial_fairseq.metrics.text import CandidateMetrics

BASELINE = "(repeat last turn)"


def score_systems(systems: Mapping[str, Output], *, pretokenized: bool) -> dict[str, Scores]:
    """Paired estimates for each system, and for `BASELINE` if the first one has contexts."""
    first = next(iter(systems.values()))
    texts = {name: [reply.text for reply in output.replies] for name, output in systems.items()}
    if any(reply.context for reply in first.replies):
        texts[BASELINE] = [reply.context[-1] if reply.context else "" for reply in first.replies]

    candidates = CandidateMetrics(
        [text for replies in texts.values() for text in replies],
        [reply.reference for reply in first.replies] * len(texts),
        pretokenized=pretokenized,
    )
    rows = np.arange(len(texts) * len(first.replies)).reshape(len(texts), -1)
    return {name: candidates.estimate(rows[n], first.episodes) for n, name in enumerate(texts)}


Percentages = tuple[int, ...]  # a weight for each scorer that was given; they sum to 100
GRID_POINTS = 300
MOVES = (10, 5, 2, 1)


@dataclass(frozen=True)
class Choice:
    """The replies that some weights choose, and their scores."""

    replies: list[Prediction]
    scores: Scores


@dataclass(frozen=True)
class Tuning:
    weights: list[float]
    forward_only: Choice
    tuned: Choice

    @property
    def mi_weights(self) -> str:
        """The value for `--mi-weights`."""
        return ",".join(f"{weight:g}" for weight in self.weights)


class _Lists:
    """N-best lists as arrays, padded to the longest list."""

    def __init__(self, output: Output):
        lists = [reply.hypotheses for reply in output.replies]
        terms = np.array([[*h.terms.values()] for each in lists for h in each], dtype=float)
        self.given = ~np.isnan(terms[0])
        sizes = np.array([len(hypotheses) for hypotheses in lists])
        self._first = np.cumsum(sizes) - sizes
        # A short list repeats its last hypothesis, which then loses the tie.
        rows = self._first[:, None] + np.minimum(np.arange(sizes.max()), sizes[:, None] - 1)
        self._terms = terms[:, self.given].T[:, rows].copy()  # (scorers, replies, N)

    def choose(self, weights: Percentages) -> np.ndarray:
        """Each list's winner, as a row of all hypotheses. A tie goes to the beam's earlier one."""
        scores = sum(weight * term for weight, term in zip(weights, self._terms, strict=True))
        return self._first + np.argmax(scores, axis=1)


def tune(output: Output, metric: str, *, pretokenized: bool, min_dist2: float = 0) -> Tuning:
    """The weights that maximise `metric`, among those whose Dist-2 reaches `min_dist2`."""
    if output.split == "test":
        raise InputError(
            f"{output.path} is of the test split, whose scores weights tuned on it would flatter. "
            "Write the lists with --gen-subset valid."
        )
    lists = _Lists(output)
    scorers = int(lists.given.sum())
    if scorers == 1:
        raise InputError(
            f"{output.path} has only forward scores, so there is nothing to weigh. "
            "Write it with --backward-model, --discriminator or --mi-terms."
        )
    texts = [h.text for reply in output.replies for h in reply.hypotheses]
    candidates = CandidateMetrics(
        texts,
        [reply.reference for reply in output.replies for _ in reply.hypotheses],
        pretokenized=pretokenized,
    )

    @cache
    def merit(weights: Percentages) -> tuple[float, float]:
        """First come up to the floor, then raise the metric."""
        rows = lists.choose(weights)
        dist2 = min(candidates.score("dist2", rows), min_dist2) if min_dist2 else 0
        return dist2, candidates.score(metric, rows)

    # `max` keeps the first of equals, and the grid starts at plain beam search.
    grid = list(_grid(scorers, _spacing(scorers)))
    best = max(grid, key=merit)
    while (better := max([best, *_neighbours(best)], key=merit)) != best:
        best = better
    if merit(best)[0] < min_dist2:
        raise InputError(
            f"{output.path}: no weights reach a Dist-2 of {min_dist2:g}; the highest found is "
            f"{merit(best)[0]:.4f}. Lower --min-dist2, or generate more varied candidates."
        )

    weights = np.zeros(len(lists.given))
    weights[lists.given] = np.array(best) / 100

    def choice(point: Percentages) -> Choice:
        rows = lists.choose(point)
        chosen = [replace(r, text=texts[row]) for r, row in zip(output.replies, rows, strict=True)]
        return Choice(chosen, candidates.estimate(rows, output.episodes))

    return Tuning(weights.tolist(), choice(grid[0]), choice(best))


def _spacing(scorers: int) -> int:
    """The finest spacing whose grid stays within `GRID_POINTS`."""
    spacings = (1, 5, 10, 20, 25, 50)
    sizes = {step: comb(100 // step + scorers - 1, scorers - 1) for step in spacings}
    return next((step for step in spacings if sizes[step] <= GRID_POINTS), 100)


def _grid(scorers: int, step: int, total: int = 100) -> Iterator[Percentages]:
    if scorers == 1:
        yield (total,)
        return
    for first in range(total, -1, -step):
        yield from ((first, *rest) for rest in _grid(scorers - 1, step, total - first))


def _neighbours(weights: Percentages) -> Iterator[Percentages]:
    """Every small move of weight from one scorer to another."""
    for giver, taker in permutations(range(len(weights)), 2):
        for move in MOVES:
            if weights[giver] >= move:
                moved = list(weights)
                moved[giver] -= move
                moved[taker] += move
                yield tuple(moved)
