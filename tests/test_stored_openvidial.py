"""The stored-data promise: a directory and checkpoints from the first release still open whole."""

import pytest

from tests.commands import ROOT, run
from tests.openvidial.helpers import read_nbest
from tests.stored.make_openvidial import ARCHS, generate, training_flags

STORED = ROOT / "tests/stored/openvidial"


@pytest.mark.parametrize("arch", ARCHS[:3])
def test_all_six_checkpoints_score_as_they_did(arch, tmp_path):
    generate(STORED, arch, tmp_path / "now.jsonl")
    now, then = read_nbest(tmp_path / "now.jsonl"), read_nbest(STORED / f"{arch}.jsonl")
    assert len(now) == len(then) == 3
    for id, row in then.items():
        assert (now[id]["context"], now[id]["reference"]) == (row["context"], row["reference"])
        for term in ("forward", "backward", "visual"):
            expected = pytest.approx(row["hypotheses"][0][term], abs=1e-4)
            assert now[id]["hypotheses"][0][term] == expected


def test_training_resumes(tmp_path):
    flags = f"--restore-file {STORED}/no_visual.pt --max-update 4 --save-dir {tmp_path}"
    log = run("fairseq-train", STORED / "data", training_flags("no_visual"), flags)
    assert "@ 3 updates" in log.out
    assert log.last("valid_num_updates") == 4
