import numpy as np
import pytest
from scipy import stats

from mmdial_fairseq.metrics.bootstrap import bootstrap, bootstrap_ratio

VALUES = np.random.default_rng(0).normal(size=300)
ROWS = np.arange(300)


def test_interval_of_a_mean_is_the_normal_one():
    estimate = bootstrap_ratio(VALUES, 1, ROWS)
    expected = stats.norm.interval(0.95, VALUES.mean(), stats.sem(VALUES))
    assert estimate.interval == pytest.approx(expected, abs=0.01)


def test_copies_within_a_group_add_no_confidence():
    copies = bootstrap_ratio(np.repeat(VALUES, 9), 1, np.repeat(ROWS, 9))
    assert copies.margin == pytest.approx(bootstrap_ratio(VALUES, 1, ROWS).margin)


@pytest.mark.parametrize("shift", [0.002, 0.008, 0.02])
def test_paired_p_value_is_the_paired_t_test(shift):
    better = VALUES + np.random.default_rng(1).normal(shift + 0.01, 0.1, size=300)

    difference = bootstrap_ratio(better, 1, ROWS) - bootstrap_ratio(VALUES, 1, ROWS)

    assert difference.p_value == pytest.approx(stats.ttest_rel(better, VALUES).pvalue, abs=0.04)
    assert (difference.p_value < 0.05) == (difference.interval[0] > 0)


def test_a_system_does_not_differ_from_itself():
    difference = bootstrap_ratio(VALUES, 1, ROWS) - bootstrap_ratio(VALUES, 1, ROWS)
    assert (difference.interval, difference.p_value) == ((0, 0), 1)


def test_one_group_claims_no_interval():
    estimate = bootstrap_ratio(VALUES, 1, ["only"] * 300)
    assert (estimate.interval, estimate.p_value) == (None, None)


def test_resamples_that_leave_a_metric_undefined_are_passed_over():
    def metrics(totals):
        return {"rare": totals[0] / totals[1] if totals[1] else np.nan}

    statistics = np.array([[0.2, 1], [0.4, 1]] + [[0, 0]] * 20)
    assert bootstrap(statistics, metrics, range(22))["rare"].interval == pytest.approx((0.2, 0.4))
