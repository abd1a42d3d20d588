import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mmdial_fairseq.metrics.bootstrap import Difference, bootstrap_ratio
from mmdial_fairseq.metrics.seeds import Runs

EPISODES = 12


def runs(table):
    """A row for each run, and a column for each episode."""
    return Runs([bootstrap_ratio(row, 1, np.arange(len(row))) for row in table])


@given(st.integers(2, 6), st.integers(2, 6), st.integers(0, 99))
def test_where_only_seeds_matter_it_is_welchs_test(ours, theirs, seed):
    random = np.random.default_rng(seed)
    episodes = random.normal(size=EPISODES)
    a, b = random.normal(1, 3, ours), random.normal(size=theirs)

    difference = runs(a[:, None] + episodes) - runs(b[:, None] + episodes)

    welch = stats.ttest_ind(a, b, equal_var=False)
    assert difference.p_value == pytest.approx(welch.pvalue)
    assert difference.interval == pytest.approx(tuple(welch.confidence_interval()))


@given(st.integers(0, 99))
def test_where_only_episodes_matter_it_is_the_paired_test(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, EPISODES))
    assert (runs([a] * 3) - runs([b] * 2)).p_value == pytest.approx(stats.ttest_rel(a, b).pvalue)


@pytest.mark.parametrize(("seeds", "episodes"), [(1, 0), (0.1, 1)])
def test_equal_systems_differ_one_time_in_twenty(seeds, episodes):
    """A system's luck with an episode is shared by its runs, which fools a test of seeds alone."""
    random = np.random.default_rng(0)

    def system():
        shared = episodes * random.normal(size=EPISODES)
        return runs(seeds * random.normal(size=(3, 1)) + shared + random.normal(size=(3, EPISODES)))

    pairs = [(system(), system()) for _ in range(300)]

    def level(p_value):
        return np.mean([p_value(a, b) < 0.05 for a, b in pairs])

    assert 0.01 < level(lambda a, b: (a - b).p_value) < 0.08
    if episodes:
        assert level(lambda a, b: stats.ttest_ind(a.values, b.values).pvalue) > 0.15
    else:
        assert level(lambda a, b: (a.scores[0] - b.scores[0]).p_value) > 0.3


def test_one_run_or_few_episodes_give_no_test():
    table = np.random.default_rng(0).normal(size=(4, EPISODES))
    for a, b in [(table[:1], table[1:]), (table[:2, :9], table[2:, :9])]:
        difference = runs(a) - runs(b)
        assert difference.value == pytest.approx(a.mean() - b.mean())
        assert difference.interval is None and not isinstance(difference, Difference)
