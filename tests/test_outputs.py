"""An output replaces an earlier one of its kind, and nothing else."""

import shutil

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
