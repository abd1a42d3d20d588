"""The terms of examples/visdial/option_terms, through `mmdial rank`."""

import json
import math

import pytest

from tests.commands import ROOT, refused, run
from tests.openvidial.helpers import ENCODER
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
        pytest.approx([math.log(6) * wordy, 3 / 5**0.5 * echoed, 0.84 / 2.5, 0, 3]),
    ]


def test_a_stock_phrase_again_and_a_new_person_are_marked(uneven, tmp_path):
    prepare(tmp_path, make_dialogs())
    (dialog,) = make_dialogs(1)
    options = ["nope", "no", "maybe", "he is", "she is"]
    earlier = [{"question": "is it red", "answer": text, "options": []} for text in options[:2]]
    last = {"question": "is it big", "answer": "maybe", "options": options}
    dialog.update(caption="a man", rounds=[*earlier, last])
    data, lists = prepare(tmp_path, [dialog], "valid"), tmp_path / "n.jsonl"
    flags = f"--split valid --user-dir {ROOT}/examples/visdial/option_terms --nbest-out {lists}"
    files = "--path", uneven / "b.pt", "--out", tmp_path / "r.json"

    run("mmdial rank", data, flags, "--mi-terms repeat,stranger", *files)

    own = {each["text"]: each["own"] for each in json.loads(lists.read_text())["hypotheses"]}
    assert [own[text]["repeat"] for text in options] == [1, 0, 0, 0, 0]
    assert [own[text]["stranger"] for text in options] == [0, 0, 0, 0, 1]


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


def test_the_classifier_learns_which_popular_answer_a_caption_leads_to(uneven, tmp_path):
    answers = {"a red dog": "yes", "a big cat": "no", "a cat near a dog": "the cat is near"}
    dialogs = make_dialogs(12)
    for dialog, caption in zip(dialogs, [*answers] * 4, strict=True):
        turn = {"question": "is it red", "answer": answers[caption], "options": [*answers.values()]}
        dialog.update(caption=caption, rounds=[turn] * 3)
    prepare(tmp_path, make_dialogs())
    data, lists = prepare(tmp_path, dialogs, "valid"), tmp_path / "n.jsonl"
    plugin = f"--user-dir {ROOT}/examples/visdial/option_terms"
    run(
        f"fairseq-train {data} {plugin} --task visdial --arch answer_classifier {ENCODER}",
        "--criterion answer_class --optimizer adam --lr 5e-3 --dropout 0 --max-update 80",
        f"--batch-size 12 --num-workers 0 --disable-validation --save-dir {tmp_path}",
        "--save-interval 100 --train-subset valid",
    )
    flags = f"--split valid {plugin} --mi-terms classifier --nbest-out {lists}"
    command = "mmdial rank", data, flags, "--path", uneven / "b.pt", "--out", tmp_path / "r.json"

    assert "set CLASSIFIER" in refused(*command)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLASSIFIER", str(tmp_path / "checkpoint_last.pt"))
        run(*command)

    rows = list(map(json.loads, lists.read_text().splitlines()))
    assert len(rows) == 36
    for row in rows:
        own = {each["text"]: each["own"]["classifier"] for each in row["hypotheses"]}
        assert own.pop("the cat is near") == 0
        for answer, log_p in own.items():
            assert math.exp(log_p) == pytest.approx(int(answer == row["reference"]), abs=0.1)
