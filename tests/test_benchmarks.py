"""Each benchmark at toy size. Nothing is timed: this checks that they still run and report."""

import math
import re

import pytest

from benchmarks import (
    bart,
    corpus,
    dualvd,
    extract,
    harness,
    likelihood,
    openvidial,
    pretrained,
    scale_openvidial,
    scale_scoring,
    scale_visdial,
    visdial_data,
    waiting,
)
from tests.commands import run
from tests.openvidial.helpers import DECODER, ENCODER, QUIET
from tests.pretrained import conftest

small, tiny = conftest.small, conftest.tiny


def forked_command(line):
    """`harness.command` without the seconds of importing, with tiny models and a counting clock."""
    if line.startswith(("python", "sh ")):
        return harness.command(line)
    if "--arch dualvd" in line:
        line += " --hidden-dim 8 --embed-dim 4 --num-workers 0"
    elif line.startswith("fairseq-train") and "--pretrained" not in line:
        line += f" {ENCODER} --batch-size 4 --num-workers 0 {DECODER * ('discrim' not in line)}"
    done = run(line)
    output = done.err + done.out
    return harness.Finished(output, len(line), 1, list(enumerate(output.splitlines())))


@pytest.fixture
def toy(monkeypatch):
    def shrink(module, **constants):
        for name, value in {"command": forked_command, **constants}.items():
            monkeypatch.setattr(module, name, value)
        return module

    monkeypatch.setattr(corpus, "OBJECTS", (20, 8))
    monkeypatch.setattr(visdial_data, "REGIONS", 3)
    monkeypatch.setattr(visdial_data, "OBJECT_WIDTH", 8)
    return shrink


def reported(rows, capsys):
    harness.report(rows)
    printed = capsys.readouterr().out
    assert all(row.work in printed for row in rows)
    assert all(math.isfinite(row.ours / row.baseline) and row.ours for row in rows)
    return {(row.work, row.baseline_name) for row in rows}


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        (["CV", "training"], ("CV training", "padded")),
        (["NV", "search"], ("NV beam 5", "stock fairseq")),
        (["NV", "variants"], ("NV, diverse beams", "plain search")),
        (["FV", "search"], ("MI-FV", "plain search")),
    ],
)
def test_openvidial(toy, capsys, only, expected):
    turns = {"train": 200, "seen": 100, "test": 12, "valid": 12}
    kinds = {"int8": "int8"}
    toy(openvidial, TURNS=turns, SYMBOLS=400, MORE=1, PEER_BATCHES=[8], CTRANSLATE=kinds)
    assert expected in reported(openvidial.rows(only), capsys)


def test_dualvd(toy, capsys, tmp_path):
    scale_visdial.write_dialogs(tmp_path / "val.json", 15)
    toy(dualvd, IMAGES=15, VAL_DIALOGS=15, UPDATES=1, LITERAL_DIALOGS=1)
    assert reported(dualvd.rows(tmp_path / "val.json"), capsys) == {
        ("DualVD training", "literal"),
        ("DualVD ranking", "literal"),
    }


def test_likelihood(toy, capsys, tmp_path):
    scale_visdial.write_dialogs(tmp_path / "val.json", 2)
    rows = toy(likelihood, PAIRED_ROUNDS=1).rows(tmp_path / "val.json")
    assert reported(rows, capsys) == {("NV, ranking by likelihood", "each pair")}


def test_extract(toy, capsys):
    toy(extract, IMAGES=1, FEW=1, SIZES={"small images": (32, 24)})
    assert len(reported(extract.rows(), capsys)) == 1


def test_scoring_at_scale(toy, capsys, tmp_path):
    assert len(reported(toy(scale_scoring).measure(150, tmp_path / "n.jsonl"), capsys)) == 2


def test_openvidial_at_scale(toy):
    toy(scale_openvidial, WORDS=200, UPDATES=(1, 2))
    assert scale_openvidial.at_scale(1000)[0] == "1,000"
    assert [row[0] for row in scale_openvidial.loader_rates(100, 1)] == [
        "float32, in place",
        "--copy-features",
    ]


def test_visdial_at_scale(toy, tmp_path):
    assert toy(scale_visdial, FILLED=20, BATCHES=1).measure(20, tmp_path)[0] == "20"


def test_waiting(toy):
    rows = toy(waiting, SIZES={"Toy": (100, 100, 2, "")}, JUDGE_UPDATES=1).table()
    assert {"score", "chat, to its first reply", "model.score", "model.answer"} <= {
        row[0] for row in rows
    }


def test_pretrained(toy, capsys, small, tiny):
    names = [str(tiny / family) for family in ("bart", "llama")]
    toy(pretrained, BATCH=4, UPDATES=1, SEARCHED=4)
    assert len(reported(pretrained.rows(small / "data", names), capsys)) == 4


def test_bart_and_ctranslate2_mostly_reply_alike(monkeypatch, capsys, small, tiny, tmp_path):
    flags = f"--arch no_visual --pretrained {tiny}/bart --save-dir {tmp_path} --disable-validation"
    recipe = "--optimizer adam --lr 1e-2 --batch-size 16 --max-update 60 --save-interval 100"
    run("fairseq-train", small / "data", QUIET, flags, recipe)
    for name, value in {"CONTEXTS": 4, "ALONE": 1, "CTRANSLATE": {"fp32": "float32"}}.items():
        monkeypatch.setattr(bart, name, value)
    rows = bart.rows(tmp_path / "checkpoint_last.pt", small / "data", tmp_path)
    assert len(reported(rows, capsys)) == 4
    assert re.search(r"4 and [2-4] of 4 replies unchanged", rows[2].work)
