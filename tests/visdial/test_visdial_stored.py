"""A directory and a checkpoint of version 0.1.0, from `make_dialogs(3)`. They must keep loading."""

import json
import shutil

import numpy as np
import pytest

from mmdial_fairseq.checkpoint.loading import load_checkpoint
from tests.commands import ROOT, run
from tests.visdial.uneven import TINY, make_dialogs, prepare

STORED = ROOT / "tests/stored/visdial"


def test_the_stored_checkpoint_scores_the_stored_directory_as_it_did():
    models, task = load_checkpoint(
        STORED / "dualvd.pt", data=STORED / "data", precision="fp32", cpu=True
    )
    task.load_dataset("train")
    dataset = task.dataset("train")
    scores = np.concatenate(
        [each.log_probabilities for each in task.ranker(models, dataset).over(dataset, 2)]
    )
    assert scores == pytest.approx(
        json.loads((STORED / "log_probabilities.json").read_text()), abs=1e-4
    )


def test_training_goes_on_from_them():
    flags = "--arch dualvd --dropout 0 --batch-size 3 --max-update 1 --disable-validation --no-save"
    result = run(
        "fairseq-train", STORED / "data", TINY, flags, "--finetune-from-model", STORED / "dualvd.pt"
    )
    assert result.last("train_loss") < 2  # an untrained model's is 3


def test_a_split_can_be_added_to_the_directory(tmp_path):
    shutil.copytree(STORED / "data", tmp_path / "data")
    data = prepare(tmp_path, make_dialogs(2, seed=1), "valid", elmo=None)
    printed = run("mmdial check --all", data).out
    assert "images in both train and valid: 2" in printed
    ranking = ("--split valid --path", STORED / "dualvd.pt", "--out", tmp_path / "ranks.json")
    assert "7 questions of 2 dialogs" in run("mmdial rank", data, *ranking).out
