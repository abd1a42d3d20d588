"""One system trained with several seeds, and a test between two such groups of runs.

The test is Welch's t over the runs, widened by the variance that they share because all were
scored on the same episodes. That share is the mean jackknife covariance of two runs, as in
Obuchowski and Rockette's (1995) test for several readers of the same cases.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from mmdial_fairseq.metrics.bootstrap import (
    CONFIDENCE,
    MIN_GROUPS,
    ROUNDING,
    Difference,
    Estimate,
    Score,
)


@dataclass(frozen=True)
class Runs:
    """One metric in each run. All must come from `bootstrap` with the same episodes."""

    scores: Sequence[Score]

    @property
    def values(self) -> np.ndarray:
        return np.array([score.value for score in self.scores])

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def deviation(self) -> float | None:
        """The sample standard deviation, which one run does not have."""
        return float(self.values.std(ddof=1)) if len(self.scores) > 1 else None

    def __sub__(self, other: Runs) -> Estimate:
        """A `Difference`, if both have two runs or more and enough episodes bear on them."""
        value = self.mean - other.mean
        if self.deviation is None or other.deviation is None:
            return Estimate(value, None)
        ours, theirs = self._moves(), other._moves()
        episodes = int((np.abs(np.vstack([ours, theirs])) > ROUNDING).any(axis=0).sum())
        if episodes < MIN_GROUPS:
            return Estimate(value, None)
        ours, theirs = (moves - moves.mean(axis=1, keepdims=True) for moves in (ours, theirs))
        shared = _covariance(ours) + _covariance(theirs) - 2 * ours.mean(0) @ theirs.mean(0)
        counts = np.array([len(ours), len(theirs), episodes])
        variances = np.array([self.deviation**2, other.deviation**2, max(shared, 0)])
        variances *= [1 / len(ours), 1 / len(theirs), 1 - 1 / ours.shape[1]]
        if (error := float(np.sqrt(variances.sum()))) < ROUNDING:
            return Difference(0, 0, 1) if abs(value) < ROUNDING else Estimate(value, None)
        freedom = 1 / ((variances / variances.sum()) ** 2 / (counts - 1)).sum()  # Satterthwaite
        margin = error * stdtrit(freedom, (1 + CONFIDENCE) / 2)
        return Difference(value, float(margin), float(2 * stdtr(freedom, -abs(value) / error)))

    def _moves(self) -> np.ndarray:
        """(runs, episodes): how far each run's value moves when each episode is left out."""
        return np.array([score.sample.left_out[score.name] - score.value for score in self.scores])


def _covariance(moves: np.ndarray) -> float:
    """The mean product of two different rows."""
    total, runs = moves.sum(axis=0), len(moves)
    return float(total @ total - (moves**2).sum()) / (runs * (runs - 1))
