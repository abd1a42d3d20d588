"""The paired bootstrap, over groups of rows such as the replies of an episode."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

CONFIDENCE = 0.95
RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """A metric, and its value in each resample. A single group cannot be resampled."""

    value: float
    samples: np.ndarray

    def __sub__(self, other: Estimate) -> Estimate:
        """The paired difference. Both must come from `bootstrap` with the same groups."""
        return Estimate(self.value - other.value, self.samples - other.samples)

    @property
    def margin(self) -> float | None:
        """Half the width of the symmetric 95% interval."""
        errors = self._errors()
        return float(np.quantile(errors, CONFIDENCE)) if len(errors) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        margin = self.margin
        return None if margin is None else (self.value - margin, self.value + margin)

    @property
    def p_value(self) -> float | None:
        """Two-sided, against a true value of 0: below 0.05 when the interval leaves 0 out."""
        errors = self._errors()
        as_large = int(np.count_nonzero(errors >= abs(self.value)))
        return (1 + as_large) / (1 + len(errors)) if len(errors) else None

    def _errors(self) -> np.ndarray:
        return np.abs(self.samples[~np.isnan(self.samples)] - self.value)


Scores = Mapping[str, Estimate]


def bootstrap(
    statistics: np.ndarray,
    metrics: Callable[[np.ndarray], Mapping[str, float]],
    groups: Sequence[Hashable] | np.ndarray,
) -> dict[str, Estimate]:
    """Estimate `metrics`, a function of the sum of the rows of `statistics`.

    `groups` names the group of each row; whole groups are drawn, with replacement. The draws
    depend on `groups` alone, so the estimates of two systems on the same rows are paired.
    A metric that a resample cannot define may be NaN there.
    """
    names, group = np.unique(np.asarray(groups), return_inverse=True)
    totals = np.zeros((len(names), statistics.shape[1]))
    np.add.at(totals, group, statistics)

    random = np.random.default_rng(0)
    resampled = []
    for _ in range(RESAMPLES if len(names) > 1 else 0):
        times_drawn = np.bincount(random.integers(len(names), size=len(names)), None, len(names))
        resampled.append(metrics(times_drawn @ totals))
    return {
        name: Estimate(float(value), np.array([sample[name] for sample in resampled], dtype=float))
        for name, value in metrics(totals.sum(axis=0)).items()
    }


def bootstrap_ratio(
    numerators: np.ndarray,
    denominators: np.ndarray | int,
    groups: Sequence[Hashable] | np.ndarray,
) -> Estimate:
    """Estimate one sum over another. With a denominator of 1, that is the mean of the rows."""
    statistics = np.column_stack(np.broadcast_arrays(numerators, denominators))
    return bootstrap(statistics, lambda totals: {"": totals[0] / totals[1]}, groups)[""]
