"""Intervals and paired tests, over groups of rows such as the replies of an episode.

An interval is the symmetric bootstrap-t of the groups' jackknife values. A test exchanges groups
between two systems. Both keep their level on few groups, where a plain bootstrap is too sure.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product

import numpy as np

CONFIDENCE = 0.95
RESAMPLES = 1000
MIN_GROUPS = 10  # for an interval: with fewer, skewed metrics such as BLEU escape it too often
MAX_GROUPS = 1000  # more are pooled into this many, which bounds the cost
ROUNDING = 1e-12

Metrics = Callable[[np.ndarray], Mapping[str, float]]


@dataclass(frozen=True)
class Estimate:
    """A value, and half the width of its 95% interval if the groups support one."""

    value: float
    margin: float | None

    @property
    def interval(self) -> tuple[float, float] | None:
        margin = self.margin
        return None if margin is None else (self.value - margin, self.value + margin)


@dataclass(frozen=True)
class Difference(Estimate):
    p_value: float  # two-sided


@dataclass(frozen=True)
class Score(Estimate):
    """One metric of one system."""

    name: str
    sample: _Sample = field(repr=False)

    def __sub__(self, other: Score) -> Difference:
        """The paired difference. Both must come from `bootstrap` with the same groups."""
        ours, theirs, value = self.sample, other.sample, self.value - other.value
        if np.array_equal(ours.totals, theirs.totals):
            return Difference(0, 0 if len(ours.totals) >= MIN_GROUPS else None, 1)
        exchanged = np.abs(_exchanged(ours, theirs)[self.name])
        p_value = float(np.mean(~(exchanged < abs(value) - ROUNDING)))
        margin = _margin(value, ours.left_out[self.name] - theirs.left_out[self.name])
        if margin is not None and p_value > 1 - CONFIDENCE:
            margin = max(margin, abs(value))  # no interval rules out what the test cannot
        return Difference(value, margin, p_value)


Scores = Mapping[str, Score]


def bootstrap(
    statistics: np.ndarray, metrics: Metrics, groups: Sequence[Hashable] | np.ndarray
) -> dict[str, Score]:
    """Estimate `metrics`, a function of the sum of the rows of `statistics`.

    `groups` names the group of each row. A metric that some groups cannot define may be NaN there.
    """
    names, group = np.unique(np.asarray(groups), return_inverse=True)
    totals = np.zeros((min(len(names), MAX_GROUPS), statistics.shape[1]))
    np.add.at(
        totals, np.random.default_rng(0).permutation(len(names))[group] % MAX_GROUPS, statistics
    )
    sample = _Sample(totals, metrics)
    return {
        name: Score(float(value), _margin(value, sample.left_out[name]), name, sample)
        for name, value in metrics(totals.sum(axis=0)).items()
    }


def bootstrap_ratio(
    numerators: np.ndarray,
    denominators: np.ndarray | int,
    groups: Sequence[Hashable] | np.ndarray,
) -> Score:
    """Estimate one sum over another. With a denominator of 1, that is the mean of the rows."""
    statistics = np.column_stack(np.broadcast_arrays(numerators, denominators))
    return bootstrap(statistics, lambda totals: {"": totals[0] / totals[1]}, groups)[""]


class _Sample:
    """A system's statistics, a row for each group, and its metrics with each group left out."""

    def __init__(self, totals: np.ndarray, metrics: Metrics) -> None:
        self.totals, self._metrics = totals, metrics
        self.left_out = self.evaluate(totals.sum(axis=0) - totals)

    def evaluate(self, sums: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
        with np.errstate(invalid="ignore", divide="ignore"):
            rows = [self._metrics(row) for row in sums]
        return {name: np.array([row[name] for row in rows], dtype=float) for name in rows[0]}


def _margin(value: float, left_out: np.ndarray) -> float | None:
    """None where too few groups move the value to show how far it can vary."""
    moves = left_out[np.abs(left_out - value) > ROUNDING]
    if (count := len(moves)) < MIN_GROUPS:
        return None
    moves = moves - moves.mean()
    drawn = moves[np.random.default_rng(0).integers(count, size=(RESAMPLES, count))]
    spreads = drawn.std(axis=1)
    ratios = np.full(RESAMPLES, np.inf)
    np.divide(np.abs(drawn.mean(axis=1)), spreads, out=ratios, where=spreads > ROUNDING)
    ratio = np.quantile(ratios, CONFIDENCE, method="higher")
    return float(ratio * (count - 1) * moves.std()) if np.isfinite(ratio) else None


@lru_cache(1)  # the metrics of one pair are asked for in a row
def _exchanged(ours: _Sample, theirs: _Sample) -> dict[str, np.ndarray]:
    """Each metric's difference when some groups change sides. In the first row, none does."""
    gaps = theirs.totals - ours.totals
    gaps = gaps[gaps.any(axis=1)]
    if len(gaps) <= RESAMPLES.bit_length():
        changes = np.array(list(product((0, 1), repeat=len(gaps))))
    else:
        changes = np.random.default_rng(0).integers(2, size=(RESAMPLES, len(gaps)))
        changes[0] = 0
    moved = changes @ gaps
    first = ours.evaluate(ours.totals.sum(axis=0) + moved)
    second = theirs.evaluate(theirs.totals.sum(axis=0) - moved)
    return {name: first[name] - second[name] for name in first}
