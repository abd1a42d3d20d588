"""fairseq-train and fairseq-validate with --task visdial."""

import json
import shutil

import numpy as np
import pytest
import torch
from fairseq import utils
from torch.nn import functional as F
from torch.testing import assert_close

from mmdial_fairseq.criterions.dualvd_ranking import RankingCriterion
from mmdial_fairseq.errors import InputError
from tests.commands import ROOT, refused, run, run_distributed
from tests.visdial.uneven import (
    ARCHITECTURES,
    TINY,
    build,
    make_dialogs,
    prepare,
    scores_of,
    textbook_metrics,
    whole_batch,
    write_json,
)

METRICS = ["mrr", "r1", "r5", "r10", "mean_rank", "ndcg"]


def weights(save_dir):
    return torch.load(save_dir / "checkpoint_last.pt", weights_only=True)["model"]


def logged(result):
    return {name: result.last(f"valid_{name}") for name in METRICS}


def test_validation_is_exact_for_any_batch_size_and_workers_after_a_move(uneven, tmp_path):
    shutil.copytree(uneven, tmp_path / "moved")
    data, checkpoint = tmp_path / "moved/data", tmp_path / "moved/a.pt"
    run(
        "mmdial rank",
        data,
        "--split val --precision fp32 --path",
        checkpoint,
        "--out",
        tmp_path / "r.json",
    )
    expected = textbook_metrics(
        make_dialogs(9, seed=1), json.loads((tmp_path / "r.json").read_text())
    )

    for flags in ("--batch-size 1 --num-workers 2", "--batch-size 4 --num-workers 0"):
        result = run(
            "fairseq-validate",
            data,
            "--task visdial --precision fp32 --log-format json --path",
            checkpoint,
            flags,
        )
        assert logged(result) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("tied", [False, True])
def test_shuffling_the_options_changes_no_metric(tmp_path, tied):
    dialogs = make_dialogs(20)
    prepare(tmp_path, dialogs)
    for turn in (turn for dialog in dialogs for turn in dialog["rounds"]):
        order = np.argsort(
            [option != turn["answer"] for option in turn["options"]]
        )  # the truth first
        for name in turn.keys() & {"options", "relevance"}:
            turn[name] = [turn[name][place] for place in order]
    task, model = build(prepare(tmp_path, dialogs, "valid"))
    if tied:
        model.encoder.fuse.weight.data.zero_(), model.encoder.fuse.bias.data.zero_()

    before, after = (
        task.valid_step(whole_batch(task, split), model, RankingCriterion(task, 0))[2]
        for split in ("train", "valid")
    )

    assert [before[name] for name in METRICS] == pytest.approx([after[name] for name in METRICS])
    assert after["r1"] < after["r1_count"] / 2


def test_dense_weight_mixes_the_two_losses_on_annotated_rounds(uneven):
    task, model = build(uneven / "data")
    batch, expected = whole_batch(task), 0
    turns = [turn for dialog in make_dialogs() for turn in dialog["rounds"]]
    for turn, scores in zip(turns, scores_of(model, batch), strict=True):
        scores = scores[: len(turn["options"])]
        loss = F.cross_entropy(scores, torch.tensor(turn["options"].index(turn["answer"])))
        if "relevance" in turn:
            relevance = torch.tensor(turn["relevance"]).float()
            loss = 0.25 * loss + 0.75 * F.cross_entropy(scores, relevance / relevance.sum())
        expected += loss
    assert_close(RankingCriterion(task, dense_weight=0.75)(model, batch)[0], expected)


def test_fine_tuning_on_annotated_rounds_keeps_the_checkpoints_inputs(uneven, tmp_path):
    """The checkpoint has no ELMo table and learned its relations, and the new DATA has both."""
    bare = prepare(tmp_path, make_dialogs(), datasets=["boxes"], elmo=None)
    common = [TINY, "--arch dualvd --batch-size 15 --disable-validation"]
    first = run(
        "fairseq-train",
        bare,
        *common,
        "--max-update 1 --max-captions 2 --save-dir",
        tmp_path / "first",
    )
    assert "learned from the boxes' geometry" in first.out and "from N(0, 1)" in first.out

    tuning = "--max-update 1 --dense-weight 1 --annotated-only --finetune-from-model"
    second = run(
        "fairseq-train",
        uneven / "data",
        *common,
        tuning,
        tmp_path / "first/checkpoint_last.pt",
        "--save-dir",
        tmp_path / "second",
    )

    assert "train: 4 questions in 4 dialogs" in second.out
    metadata = torch.load(tmp_path / "second/checkpoint_last.pt")["task_state"]["mmdial"]
    assert metadata["settings"]["max_captions"] == 2 and metadata["widths"] == {
        "objects": 6,
        "boxes": 4,
    }


def test_batches_are_full_differ_between_epochs_and_survive_a_move_to_the_device(tmp_path):
    task, _ = build(prepare(tmp_path, make_dialogs(30)))
    task.load_dataset("train")
    dataset = task.dataset("train")
    dataset.shuffle_seed = 1

    def batches(epoch):
        iterator = task.get_batch_iterator(
            dataset, max_sentences=15, required_batch_size_multiple=8, epoch=epoch
        )
        return list(iterator.next_epoch_itr(shuffle=False))

    first, second = batches(1), batches(2)
    assert [batch["nsentences"] for batch in first] == [15, 15]
    assert set(first[0]["id"].tolist()) != set(second[0]["id"].tolist())
    assert_close(utils.apply_to_sample(torch.clone, first[0]), first[0])


def test_a_resumed_run_equals_an_unbroken_one(uneven, tmp_path):
    for updates in (2, 6):
        run(
            "fairseq-train",
            uneven / "data",
            TINY,
            f"--arch dualvd --batch-size 3 --max-update {updates} --save-dir",
            tmp_path,
        )
    assert_close(weights(tmp_path), torch.load(uneven / "a.pt")["model"], rtol=0, atol=0)


def test_two_processes_equal_one_with_update_freq_2_and_resume(uneven, tmp_path):
    common = [
        "fairseq-train",
        uneven / "data",
        TINY,
        "--arch dualvd --dropout 0 --batch-size 3 --adam-eps 1e-4",
    ]
    one = run(*common, "--cpu --update-freq 2 --max-epoch 2 --save-dir", tmp_path / "one")
    for epochs in (1, 2):
        two = run_distributed(*common, f"--max-epoch {epochs} --save-dir", tmp_path / "two")

    assert two.last("train_num_updates") == 4 and len(two.records("train_loss")) == 1
    assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), rtol=0, atol=1e-5)
    assert logged(two) == pytest.approx(logged(one))


def test_hydra_trains_an_ablation(uneven, tmp_path):
    config = {
        "common": {"user_dir": str(ROOT / "mmdial_fairseq"), "log_format": "json"},
        "task": {"_name": "visdial", "data": str(uneven / "data")},
        "model": {"_name": "dualvd_locap", "hidden_dim": 8, "embed_dim": 4},
        "criterion": {"_name": "dualvd_ranking"},
        "optimizer": {"_name": "adam"},
        "lr_scheduler": {"_name": "fixed"},
        "dataset": {"batch_size": 4, "num_workers": 0},
        "optimization": {"max_epoch": 1},
        "checkpoint": {"save_dir": str(tmp_path)},
    }
    write_json(tmp_path / "locap.yaml", config)
    run(
        "fairseq-hydra-train --config-name locap --config-dir",
        tmp_path,
        f"hydra.run.dir={tmp_path}",
    )
    assert "encoder.views.0.local_lstm.weight_hh_l1" in weights(tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--best-checkpoint-metric mrr", "Add --maximize-best-checkpoint-metric"),
        (
            "--best-checkpoint-metric mean_rank --maximize-best-checkpoint-metric",
            "Remove --maximize",
        ),
        (
            "--best-checkpoint-metric ndcg --maximize-best-checkpoint-metric",
            "split 'valid' has none",
        ),
        ("--dense-weight 0.5", "--dense-weight needs dense annotations"),
        ("--criterion cross_entropy", "Use --criterion dualvd_ranking"),
    ],
)
def test_flags_that_would_waste_a_run_are_refused(tmp_path, flags, message):
    for split in ("train", "valid"):
        data = prepare(tmp_path, make_dialogs(), split, dense=None)
    assert message in refused(
        "fairseq-train", data, TINY, "--arch dualvd --batch-size 3 --max-update 1 --no-save", flags
    )


@pytest.mark.parametrize(
    ("lacking", "message"),
    [
        ({"features": None}, "needs region features.*dualvd_glcap"),
        ({"datasets": []}, "`relations` or `boxes`.*dualvd_objrep, dualvd_visnorel"),
        ({"captions": None}, "has no dense captions.*dualvd_vismod"),
    ],
)
def test_a_missing_input_names_the_architectures_that_need_none(tmp_path, lacking, message):
    data = prepare(tmp_path, make_dialogs(), **lacking)
    with pytest.raises(InputError, match=message) as error:
        whole_batch(build(data)[0])
    for arch in set(ARCHITECTURES[1:]) & set(
        str(error.value).replace(",", " ").rstrip(".").split()
    ):
        task, model = build(data, arch)
        assert scores_of(model, whole_batch(task)).amax(dim=1).isfinite().all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("precision", ["--fp16 --precision auto", "--precision bf16"])
def test_training_resuming_and_ranking_on_a_gpu(uneven, tmp_path, arch, precision):
    data, flags = (
        uneven / "data",
        f"--arch {arch} --batch-size 3 --distributed-world-size 1 {precision}",
    )
    first, resumed = (
        run("fairseq-train", data, TINY, flags, f"--max-epoch {epochs} --save-dir", tmp_path)
        for epochs in (2, 12)
    )
    assert (
        resumed.last("train_loss") < first.last("train_loss")
        and len(resumed.records("train_loss")) == 10
    )
    run(
        "mmdial rank",
        data,
        "--split valid --path",
        tmp_path / "checkpoint_last.pt",
        "--out",
        tmp_path / "r.json",
    )
    assert len(json.loads((tmp_path / "r.json").read_text())) == 23


def test_a_checkpoint_of_another_architecture_is_no_start(uneven):
    flags = "--arch dualvd --batch-size 3 --no-save --finetune-from-model"
    message = refused("fairseq-train", uneven / "data", TINY, flags, uneven / "b.pt")
    assert "dualvd cannot start from a dualvd_glcap checkpoint" in message
