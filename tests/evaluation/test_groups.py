"""`--group` in `mmdial score` and `mmdial score-ranks`."""

import json
from statistics import mean, stdev

import pytest
from scipy import stats

from tests.commands import refused, run
from tests.evaluation.outputs import saying, write_generated
from tests.visdial.test_visdial_metrics import random_submission
from tests.visdial.uneven import make_dialogs, textbook_metrics, write_files, write_json

EPISODES = [[f"turn {n} of {e}" + " and on" * (e % 4) for n in range(11)] for e in range(12)]
RIGHT = {"a1": 1, "a2": 5, "a3": 3, "b1": 8, "b2": 4, "b3": 6}  # of each episode's ten replies


@pytest.fixture(autouse=True)
def outputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, right in RIGHT.items():
        rows = saying(lambda id, truth, n=right: truth if id % 10 < n else f"no{id}", EPISODES)
        write_generated(tmp_path / f"{name}.out", rows)


def test_score_counts_the_seeds():
    groups = "mmdial score --group A=a*.out --group B=b1.out,b2.out --group B=b3.out"

    a, b = json.loads(run(groups, "--json").out)
    table = run(groups, "--format markdown").out

    assert (a["rouge1"], a["deviations"]["rouge1"]) == pytest.approx((0.3, 0.2))
    assert [(each["system"], each["rouge1"]) for each in b["runs"]] == [
        (name, pytest.approx(RIGHT[name] / 10)) for name in ("b1", "b2", "b3")
    ]
    assert b["versus"]["rouge1"] == pytest.approx(0.3)
    welch = stats.ttest_ind(*([r["bleu1"] for r in g["runs"]] for g in (a, b)), equal_var=False)
    assert b["versus"]["p_values"]["bleu1"] == pytest.approx(welch.pvalue, abs=0.01)
    for expected in ("| B | 3 |", "0.6000 sd 0.2000", "Minus A", "(repeat last turn) | 1 |"):
        assert expected in table
    assert f"p={b['versus']['p_values']['bleu1']:.3f}" in table


def test_score_ranks_takes_groups(tmp_path):
    dialogs = make_dialogs(30)
    files = write_files(tmp_path, dialogs)
    submissions = [random_submission(dialogs, seed) for seed in range(6)]
    for seed, submission in enumerate(submissions):
        write_json(tmp_path / f"{seed}.json", submission)
    command = ("mmdial score-ranks --dialogs", files["dialogs"], "--dense", files["dense"])
    groups = "--group A=[012].json --group B=3.json,4.json --group C=5.json"

    a, b, c = json.loads(run(*command, groups, "--json").out)

    for key in ("mrr", "ndcg"):
        values = [textbook_metrics(dialogs, each)[key] for each in submissions[:3]]
        assert (a[key], a["deviations"][key]) == pytest.approx((mean(values), stdev(values)))
        assert b["versus"]["p_values"][key] > 0.05
        assert c["deviations"][key] is c["versus"]["p_values"][key] is None
    assert "Minus A" in run(*command, groups).out
    assert "or a --group" in refused(*command)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--group A=a1.out a2.out", "a2.out is in no group"),
        ("--group a1.out,a2.out", "expected NAME=FILE"),
        ("--group A=a1.out,c*.out", "no file matches c*.out"),
        ("--group A=a*.out --group B=*1.out", "a1.out is given twice"),
    ],
)
def test_slips_are_refused(flags, message):
    assert message in refused("mmdial score", flags)


def test_a_copy_does_not_pass_for_a_seed(tmp_path):
    (tmp_path / "a1.out").copy(tmp_path / "a4.out")
    assert "in A, a1 and a4 score exactly alike" in run("mmdial score --group A=a*.out").err
