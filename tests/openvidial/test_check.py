"""`mmdial check`"""

import numpy as np

from mmdial_fairseq.prepare.openvidial.corpus import prepare_openvidial
from tests.commands import refused, run
from tests.openvidial.helpers import write_raw


def test_check_reports_what_is_there_and_finds_a_fault_outside_its_sample(tmp_path, monkeypatch):
    raw = write_raw(
        tmp_path / "raw", ["a b", "c", ""] * 1000, np.arange(3000).reshape(-1, 3).tolist()
    )
    write_raw(raw, ["a b", "c", "", "d", "e"], [[0, 1, 2], [3, 4]], "test")
    features = np.arange(3000.0)[:, None] // 2
    np.save(raw / "train.features.npy", features)
    prepare_openvidial(raw, tmp_path / "data")
    printed = run("mmdial check --all", tmp_path / "data").out
    assert "train: 3,000 turns in 1,000 episodes" in printed
    assert "of all 3,000 rows, 2 are empty and 1,499 repeat another" in printed
    assert "episodes in both train and test: 1" in printed

    features[15] = np.nan
    np.save(raw / "train.features.npy", features)
    monkeypatch.setattr("mmdial_fairseq.prepare.features._SMALL", 0)  # too large to read whole
    prepare_openvidial(raw, tmp_path / "data")
    assert "a sample of 1,000" in run("mmdial check", tmp_path / "data").out
    assert "row 15" in refused("mmdial check --all", tmp_path / "data")
