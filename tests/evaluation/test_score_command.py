import json
import re
import subprocess
import sys

import pytest

from tests.commands import refused, run
from tests.evaluation.outputs import records, saying, write_generated, write_nbest

LONG = [[f"turn {n} of episode {e} goes on." for n in range(4)] for e in range(30)]


def test_one_output_gets_the_papers_row_and_the_baseline(tmp_path):
    path = write_generated(tmp_path / "gen.out", saying(lambda _, truth: truth, LONG))

    result = run("mmdial score --json", path)

    scores = json.loads(result.out)
    assert (scores["bleu4"], scores["rouge4"], scores["length"]) == pytest.approx((100, 1, 8))
    assert scores["repeat_last_turn"]["bleu1"] == pytest.approx(100 * 7 / 8)
    assert "tok:sacremoses" in scores["signature"]
    assert (scores["stock_reply"], result.err) == (None, "")


@pytest.mark.parametrize(
    ("endings", "flags", "tokenizer"),
    [
        (["it 's so .", "is it ?", "no !"], "", "none"),
        (["it 's so .", "is it ?", "no !"], "--tokenize moses", "sacremoses"),
        (["C'est ça.", "Ça va ?", "Non !"], "", "sacremoses"),
    ],
)
def test_tokenised_text_is_not_tokenised_again(tmp_path, endings, flags, tokenizer):
    (text := tmp_path / "text").write_text("\n".join(endings), encoding="utf-8")
    scored = run("mmdial score --json --hyp", text, "--ref", text, flags)
    assert f"tok:{tokenizer}" in json.loads(scored.out)["signature"]


def test_five_episodes_prove_nothing(tmp_path):
    wrong = write_generated(tmp_path / "wrong.out", saying(lambda id, _: f"no{id}", LONG[:5]))
    right = write_generated(tmp_path / "right.out", records(LONG[:5]))

    table = run("mmdial score --format markdown", wrong, right).out
    _, versus = json.loads(run("mmdial score --json", wrong, right).out)

    assert "| +1.0000 p=0.062 |" in table and not re.search(r"±\d", table)
    assert min(versus["versus"]["p_values"].values()) == 2 / 2**5
    assert set(versus["intervals"].values()) == {None}


def test_a_system_with_one_reply_for_nearly_everything_is_named(tmp_path):
    sound = write_generated(tmp_path / "sound.out", records(LONG))
    dull = write_nbest(tmp_path / "dull.jsonl", saying(lambda id, t: "Yes." if id > 3 else t, LONG))

    printed, scored = run("mmdial score", sound, dull), run("mmdial score --json", sound, dull)

    assert "dull gave the same reply, 'Yes.', to 86 of 90 contexts" in printed.err
    assert "sound" not in printed.err
    stock = [record["stock_reply"] for record in json.loads(scored.out)]
    assert stock == [None, {"text": "Yes.", "count": 86}]


def test_several_outputs_are_compared_by_episode(tmp_path):
    half = saying(lambda id, truth: truth if id < 45 else "no", LONG)
    paths = [
        write_generated(tmp_path / "half.out", half, log="text is pretokenized"),
        write_nbest(tmp_path / "same.jsonl", half),
        write_generated(tmp_path / "[red]all.out", records(LONG)),
    ]

    _, same, perfect = json.loads(run("mmdial score --json", *paths).out)
    table = run("mmdial score", *paths).out

    assert same["versus"]["p_values"]["rouge1"] == 1
    assert perfect["versus"]["rouge1"] == pytest.approx(0.5)
    assert perfect["versus"]["p_values"]["rouge1"] < 0.01
    margin = 1.96 * 0.5 / 30**0.5  # of 30 episodes, not of 90 replies
    assert same["intervals"]["rouge1"] == pytest.approx([0.5 - margin, 0.5 + margin], abs=0.04)
    for expected in ("[red]all", "Minus half", "p=0.001", "30 episodes", "tok:none", "ROUGE-4"):
        assert expected in " ".join(table.split())


def test_plain_text_is_scored_without_importing_torch(tmp_path):
    (tmp_path / "hyp").write_text("yes, it is\n\n")
    (tmp_path / "ref").write_text("yes , it is\nno\n")
    program = (
        "import atexit, sys; atexit.register(lambda: print('torch:', 'torch' in sys.modules)); "
        "from mmdial_fairseq.cli import main; main()"
    )
    flags = ["score", "--hyp", "hyp", "--ref", "ref", "--tokenize", "none", "--format", "markdown"]

    table = subprocess.check_output(
        [sys.executable, "-c", program, *flags], cwd=tmp_path, text=True
    )

    assert "| hyp | 34.23 |" in table  # 2 of 3 words, and a brevity penalty of exp(1 - 5/3)
    assert "repeat" not in table
    assert "torch: False" in table


def test_half_a_pair_of_plain_files_is_refused(tmp_path):
    assert "both --hyp and --ref" in refused("mmdial score --hyp", tmp_path / "hyp")
