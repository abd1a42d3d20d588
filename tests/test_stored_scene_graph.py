"""A relation encoder of version 0.1.0, and its data. They must keep loading."""

import json

import pytest

from tests.commands import ROOT, run
from tests.stored.make_scene_graph import TRAINING, embed

STORED = ROOT / "tests/stored/scene_graph"


def test_it_embeds_as_it_did_and_keeps_its_digest():
    expected = json.loads((STORED / "embedded.json").read_text())
    expected["relations"] = pytest.approx(expected["relations"], abs=1e-5)
    assert embed(STORED) == expected


def test_training_resumes():
    flags = "--max-update 31 --no-save --log-format json --restore-file"
    result = run("fairseq-train", STORED / "data", TRAINING, flags, STORED / "relation_encoder.pt")
    assert {record["train_num_updates"] for record in result.records("train_loss")} == {"31"}
    assert result.last("train_name_accuracy") == 1
