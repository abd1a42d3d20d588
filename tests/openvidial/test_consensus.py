from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.scoring.priors import agreement
from tests.commands import run
from tests.openvidial.helpers import GENERATE, read_nbest


def f1(*replies):
    ours, theirs = (
        [tuple(words[at : at + n]) for n in (1, 2) for at in range(len(words) - n + 1)]
        for words in map(str.split, replies)
    )
    matched = sum(min(ours.count(ngram), theirs.count(ngram)) for ngram in set(ours))
    return matched and 2 * matched / len(ours + theirs)


def expected(replies):
    return pytest.approx(
        [
            fmean([f1(reply, other) for other in replies[:at] + replies[at + 1 :]] or [0])
            for at, reply in enumerate(replies)
        ]
    )


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=6).map(" ".join), min_size=1, max_size=6))
def test_agreement_is_the_mean_f1_with_the_other_replies(replies):
    assert agreement(replies) == expected(replies)


def test_samples_are_compared_within_their_own_context(scenes, tmp_path):
    flags = "--sampling --temperature 2 --beam 4 --nbest 4 --mi-terms consensus --mi-weights 0,1"
    files = "--path", scenes / "NV/checkpoint_best.pt", "--nbest-out", tmp_path / "n.jsonl"
    run("fairseq-generate", scenes / "data", GENERATE, flags, *files)
    seen = set()
    for row in read_nbest(tmp_path / "n.jsonl").values():
        scores = [each["own"]["consensus"] for each in row["hypotheses"]]
        assert scores == sorted(scores, reverse=True)
        assert scores == pytest.approx(agreement([each["text"] for each in row["hypotheses"]]))
        seen.update(scores)
    assert len(seen) > 3
