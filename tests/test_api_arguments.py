"""A slip in an argument of the API raises InputError, and is never read as something else."""

import numpy as np
import pytest

import mmdial_fairseq
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.text.terminal import stdin_line
from tests.commands import ROOT

STORED = ROOT / "tests/stored"
IMAGE = {"objects": np.ones((2, 6)), "relations": np.ones((2, 2, 5)), "captions": ["a red cat"]}


@pytest.mark.parametrize(
    "slip",
    [
        {"options": "yes"},
        {"options": [1, 2]},
        {"options": {"yes", "no"}},
        {"caption": None},
        {"history": ("hi", "no")},
        {"image": {**IMAGE, "captions": "a red cat"}},
    ],
)
def test_ranking(slip):
    model = mmdial_fairseq.load(STORED / "visdial/dualvd.pt")
    arguments = {"question": "is the cat red", "options": ["yes", "no"], "image": IMAGE}
    assert len(model.rank(**arguments)) == 2
    with pytest.raises(InputError):
        model.rank(**arguments | slip)


def test_replying():
    model = mmdial_fairseq.load(STORED / "openvidial/no_visual.pt", max_len_b=3)
    with pytest.raises(InputError, match="not a Conversation"):
        model.reply_batch([["Hi.", "Hello."]])
    with pytest.raises(InputError, match="not a turn"):
        model.reply([{"text": "Hi."}])


def test_a_piped_line_in_another_encoding_is_refused():
    with pytest.raises(InputError, match="not UTF-8"):
        stdin_line("café".encode("cp1252").decode(errors="surrogateescape"))
