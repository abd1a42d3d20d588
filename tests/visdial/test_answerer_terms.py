"""The terms of examples/visdial/answerer_terms, through `mmdial rank`."""

import json
import math

import pytest

from tests.commands import ROOT, run
from tests.visdial.uneven import make_dialogs, prepare

TERMS = "verbosity,echo,marks,reuse,caption"


def test_the_terms_follow_the_earlier_answers_and_never_the_true_one(uneven, tmp_path):
    prepare(tmp_path, make_dialogs())
    (dialog,) = make_dialogs(1)
    options = ["no", "no, the cat is red"]
    dialog["caption"] = "a red dog"
    dialog["rounds"] = [
        {"question": "is the dog big", "answer": "yes, the dog is big", "options": []},
        {"question": "is the cat near", "answer": "no", "options": options},
    ]
    data, lists = prepare(tmp_path, [dialog], "valid"), tmp_path / "n.jsonl"
    plugin = ROOT / "examples/visdial/answerer_terms"
    flags = f"--split valid --mi-terms {TERMS} --user-dir {plugin} --nbest-out {lists}"

    run("mmdial rank", data, flags, "--path", uneven / "b.pt", "--out", tmp_path / "r.json")

    own = {each["text"]: each["own"] for each in json.loads(lists.read_text())["hypotheses"]}
    wordy, echoed = (math.log(6) - 1.2) / 2.5, (4 / 5**0.5 - 0.3) / 2.5
    assert [list(own[text].values()) for text in options] == [
        pytest.approx([math.log(2) * wordy, 0, 0, 0, 0]),
        pytest.approx([math.log(6) * wordy, 3 / 5**0.5 * echoed, 0.84 / 2.5, 0, 1]),
    ]
