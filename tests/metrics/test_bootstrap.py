import numpy as np
import pytest
from scipy import stats

from mmdial_fairseq.metrics.bootstrap import bootstrap, bootstrap_ratio
from mmdial_fairseq.metrics.text import CandidateMetrics

VALUES = np.random.default_rng(0).normal(size=300)
ROWS = np.arange(300)
TRIALS = 1500


def mean(values):
    return bootstrap_ratio(np.array(values), 1, range(len(values)))


def episodes(random, count, share):
    """Hits among the replies of episodes that differ widely in length and in difficulty."""
    sizes = np.ceil(random.lognormal(1.8, 0.6, count)).astype(int)
    return random.binomial(sizes, random.beta(8 * share, 8 * (1 - share), count)), sizes


@pytest.mark.parametrize("count", [300, 5000])
def test_interval_of_a_mean_is_the_normal_one(count):
    values = np.random.default_rng(0).normal(size=count)
    assert mean(values).margin == pytest.approx(1.96 * stats.sem(values), rel=0.1)


def test_copies_within_a_group_add_no_confidence():
    copies = bootstrap_ratio(np.repeat(VALUES, 9), 1, np.repeat(ROWS, 9))
    assert copies.margin == pytest.approx(mean(VALUES).margin)


@pytest.mark.parametrize("shift", [0.002, 0.008, 0.02])
def test_paired_p_value_is_the_paired_t_test(shift):
    better = VALUES + np.random.default_rng(1).normal(shift + 0.01, 0.1, size=300)

    difference = mean(better) - mean(VALUES)

    assert difference.p_value == pytest.approx(stats.ttest_rel(better, VALUES).pvalue, abs=0.04)
    assert (difference.p_value < 0.05) == (difference.interval[0] > 0)


@pytest.mark.parametrize("count", [1, 2, 5, 8])
def test_a_clean_sweep_of_few_groups_is_as_likely_as_so_many_coins(count):
    difference = mean([1.0] * count) - mean([0.0] * count)
    assert (difference.margin, difference.p_value) == (None, 2 / 2**count)


def test_groups_that_say_nothing_add_no_confidence():
    """As for NDCG, when five dialogs of 300 are annotated."""
    annotated = (ROWS < 5).astype(int)
    high, low = (bootstrap_ratio((v + VALUES / 9) * annotated, annotated, ROWS) for v in (1, 0))
    assert (high.margin, (high - low).margin, (high - low).p_value) == (None, None, 2 / 32)


@pytest.mark.parametrize("hits", [0, 1, 2])
def test_a_rare_event_gets_no_interval_from_a_few_hits(hits):
    assert mean([1] * hits + [0] * (40 - hits)).interval is None


@pytest.mark.parametrize("share", [0.25, 0.03])
@pytest.mark.parametrize("count", [10, 30])
def test_intervals_miss_the_truth_about_one_time_in_twenty(count, share):
    random = np.random.default_rng(count)
    estimates = [
        bootstrap_ratio(*episodes(random, count, share), ROWS[:count]) for _ in range(TRIALS)
    ]

    errors = [abs(e.value - share) / e.margin for e in estimates if e.interval]

    assert np.count_nonzero(np.array(errors) > 1) < 0.075 * TRIALS
    if share == 0.25:  # neither withheld nor wider than need be
        assert len(errors) > 0.95 * TRIALS and np.quantile(errors, 0.99) > 1


@pytest.mark.parametrize(("count", "most"), [(5, 0), (8, 0.06)])
def test_equal_systems_are_told_apart_no_more_than_one_time_in_twenty(count, most):
    random, rejected = np.random.default_rng(count), 0
    for _ in range(TRIALS):
        a, b = (bootstrap_ratio(*episodes(random, count, 0.25), ROWS[:count]) for _ in "ab")
        rejected += (a - b).p_value < 0.05
    assert rejected <= most * TRIALS


def test_equal_systems_are_as_seldom_told_apart_by_text_metrics():
    random, pairs, replies = np.random.default_rng(0), 150, 35
    texts = [" ".join(map(str, random.zipf(1.6, 6))) for _ in range((2 * pairs + 1) * replies)]
    candidates = CandidateMetrics(texts[replies:], texts[:replies] * 2 * pairs, pretokenized=True)

    p_values = []
    for both in np.arange(2 * pairs * replies).reshape(pairs, 2, replies):
        a, b = (candidates.estimate(rows, ROWS[:replies] // 5) for rows in both)
        p_values.append([(a[key] - b[key]).p_value for key in ("bleu2", "dist2", "rouge1")])

    assert (np.array(p_values) < 0.05).mean(axis=0).max() < 0.08


def test_a_system_does_not_differ_from_itself():
    difference = mean(VALUES) - mean(VALUES)
    assert (difference.interval, difference.p_value) == ((0, 0), 1)


def test_a_metric_that_one_group_alone_defines_has_no_interval():
    statistics = np.array([[0.2, 1]] + [[0, 0]] * 20)
    score = bootstrap(statistics, lambda totals: {"": totals[0] / totals[1]}, range(21))[""]
    assert (score.value, score.interval) == (0.2, None)
