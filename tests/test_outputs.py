"""An output replaces an earlier one of its kind, and nothing else."""

import json
import shutil
from itertools import permutations

import pytest

from tests.commands import ROOT, refused, run

GENERATE = "fairseq-generate openvidial/data --task openvidial --path openvidial/no_visual.pt"
DUALVD = "visdial/data --split train --path visdial/dualvd.pt --out"


@pytest.mark.parametrize(
    ("command", "slip"),
    [
        (f"{GENERATE} --max-len-b 3 --nbest-out", "openvidial/no_visual.pt"),
        (f"mmdial rank {DUALVD}", "visdial/data/manifest.json"),
        (f"mmdial explain {DUALVD}", "visdial/dualvd.pt"),
        ("mmdial report openvidial/no_visual.jsonl --out", "openvidial/no_visual.jsonl"),
        ("mmdial human export openvidial/no_visual.jsonl --out", "openvidial/no_visual.jsonl"),
    ],
)
def test_naming_an_input_as_the_output_loses_nothing(tmp_path, monkeypatch, command, slip):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored", tmp_path, dirs_exist_ok=True))
    assert f"{slip} exists, and is not" in refused(command, slip)
    assert (tmp_path / slip).read_bytes() == (ROOT / "tests/stored" / slip).read_bytes()
    (tmp_path / "new").touch()  # as mktemp leaves it
    for _ in range(2):
        run(command, "new")


def test_no_command_replaces_the_page_of_another(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored", tmp_path, dirs_exist_ok=True))
    pages = {
        "study.html": "mmdial human export openvidial/no_visual.jsonl --out",
        "report.html": "mmdial report openvidial/no_visual.jsonl --out",
        "explain.html": f"mmdial explain {DUALVD}",
    }
    for page, command in pages.items():
        run(command, page)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}

    for own, other in permutations(pages, 2):
        assert f"{other} exists, and is not" in refused(pages[own], other)

    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


def test_rank_keeps_the_submission_of_another_program(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored", tmp_path, dirs_exist_ok=True))
    theirs = json.dumps([{"image_id": 1, "round_id": 1, "ranks": [2, 1]}])
    (tmp_path / "theirs.json").write_text(theirs)
    assert "theirs.json exists, and is not" in refused(f"mmdial rank {DUALVD} theirs.json")
    assert (tmp_path / "theirs.json").read_text() == theirs
