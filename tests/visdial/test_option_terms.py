"""The terms of examples/visdial/option_terms, through `mmdial rank`."""

import json
import math

import pytest

from tests.commands import ROOT, refused, run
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
    plugin = ROOT / "examples/visdial/option_terms"
    flags = f"--split valid --mi-terms {TERMS} --user-dir {plugin} --nbest-out {lists}"

    run("mmdial rank", data, flags, "--path", uneven / "b.pt", "--out", tmp_path / "r.json")

    own = {each["text"]: each["own"] for each in json.loads(lists.read_text())["hypotheses"]}
    wordy, echoed = (math.log(6) - 1.2) / 2.5, (4 / 5**0.5 - 0.3) / 2.5
    assert [list(own[text].values()) for text in options] == [
        pytest.approx([math.log(2) * wordy, 0, 0, 0, 0]),
        pytest.approx([math.log(6) * wordy, 3 / 5**0.5 * echoed, 0.84 / 2.5, 0, 1]),
    ]


def test_popular_answers_get_the_earlier_terms_again(uneven, tmp_path):
    prepare(tmp_path, make_dialogs())
    (dialog,) = make_dialogs(1)
    dialog["rounds"] = [{"question": "is it red", "answer": "no", "options": ["no", "a cat"]}]
    data, lists = prepare(tmp_path, [dialog], "valid"), tmp_path / "n.jsonl"
    flags = f"--split valid --user-dir {ROOT}/examples/visdial/option_terms --nbest-out {lists}"
    command = "mmdial rank", data, flags, "--path", uneven / "b.pt", "--out", tmp_path / "r.json"
    terms = "--mi-terms popular,popular_forward,popular_dualvd"

    assert "popular_dualvd needs --dualvd" in refused(*command, terms)
    run(*command, terms, "--dualvd", uneven / "b.pt")

    found = {each["text"]: each for each in json.loads(lists.read_text())["hypotheses"]}
    dualvd, *popular = found["no"]["own"].values()
    assert popular == [1, found["no"]["forward"], dualvd] and dualvd < 0
    assert list(found["a cat"]["own"].values())[1:] == [0, 0, 0]
