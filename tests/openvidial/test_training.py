"""fairseq-train and fairseq-hydra-train."""

import json
import shutil

import pytest
import torch

from tests.commands import ROOT, refused, run, run_all, run_distributed, words
from tests.openvidial.helpers import GENERATE, QUIET, TRAIN, arch_flags, field, weights, write_raw


@pytest.fixture
def train(small, tmp_path):
    def command(arch, flags, name="model", how=run, data=small / "data"):
        return how(
            "fairseq-train", data, TRAIN, arch_flags(arch), flags, "--save-dir", tmp_path / name
        )

    return command


@pytest.fixture
def last(tmp_path):
    return lambda name="model": tmp_path / name / "checkpoint_last.pt"


@pytest.mark.parametrize(
    ("arch", "stop"), [("fine_visual", 6), ("coarse_discriminator", 8), ("backward_text", 4)]
)
def test_a_resumed_run_equals_an_unbroken_one(train, last, arch, stop):
    train(arch, "--max-update 13", "whole")
    train(arch, f"--max-update {stop}")
    assert "Loaded checkpoint" in train(arch, "--max-update 13").out
    torch.testing.assert_close(weights(last()), weights(last("whole")), atol=0, rtol=0)


def test_negatives_change_between_epochs_with_loader_workers_too(train):
    """The weights are held still, so only the negatives can move the loss."""
    flags = "--lr 1e-30 --dropout 0 --max-epoch 3 --no-save"
    alone, workers = (train("coarse_discriminator", f"{flags} --num-workers {n}") for n in (0, 1))

    def losses(log, key):
        return [row[key] for row in log.records(key)]

    assert len(set(losses(workers, "train_loss"))) == 3
    assert losses(workers, "train_loss") == losses(alone, "train_loss")
    assert len(set(losses(workers, "valid_loss"))) == 1


@pytest.mark.parametrize("arch", ["coarse_visual", "fine_discriminator"])
def test_two_processes_equal_one_with_update_freq_2_and_resume(train, last, arch):
    flags = "--dropout 0 --adam-eps 1e-3 --batch-size 10 --cpu"
    one = train(arch, f"{flags} --max-update 6 --update-freq 2", "one")
    train(arch, f"{flags} --max-update 3", how=run_distributed)
    two = train(arch, f"{flags} --max-update 6", how=run_distributed)
    assert "Loaded checkpoint" in two.out
    assert two.last("valid_num_updates") == 6
    for key in ["valid_loss", *(["valid_accuracy"] if "discriminator" in arch else [])]:
        assert two.last(key) == pytest.approx(one.last(key), abs=2e-3)
    torch.testing.assert_close(weights(last()), weights(last("one")), atol=1e-4, rtol=0)


def test_fine_tuning_from_no_visual_to_a_visual_model_on_a_new_corpus(small, train, last, tmp_path):
    train("no_visual", "--max-update 2 --max-src-sent 1", "text")
    raw = shutil.copytree(small / "raw", tmp_path / "raw")
    (raw / "train.origin.txt").write_text((raw / "train.origin.txt").read_text().upper())
    run("mmdial prepare openvidial", raw, tmp_path / "new", "--tokenizer-from", small / "data")
    flags = f"--finetune-from-model {last('text')} --max-update 1 --lr 1e-30"
    train("fine_visual", flags, data=tmp_path / "new")
    before, after = weights(last("text")), weights(last())
    torch.testing.assert_close({key: after[key] for key in before}, before)
    assert set(after) > set(before)

    def contexts(flags):
        printed = run("fairseq-generate", tmp_path / "new", GENERATE, "--path", last(), flags).out
        return max(text.count("[SEP]") + 1 for text in field(printed, "S").values())

    assert contexts("") == 1  # the checkpoint's
    assert contexts("--max-src-sent 0") == 3

    run("mmdial prepare openvidial", raw, tmp_path / "own")
    assert "--tokenizer-from" in train("fine_visual", flags, "other", refused, tmp_path / "own")
    train("fine_discriminator", flags, "visual")
    onward = f"--finetune-from-model {last('visual')} --max-update 1"
    assert "cannot start from" in train("no_visual", onward, "other", refused)
    assert "another --save-dir" in train("coarse_visual", "--max-update 3", "text", refused)


def test_model_flags_left_out_are_the_checkpoints_and_others_must_agree(
    small, train, last, tmp_path
):
    before = train("no_visual", "--max-update 3 --activation-fn gelu --share-all-embeddings")
    flags = f"{QUIET} --arch no_visual --optimizer adam --lr 1e-30 --batch-size 16 --max-update 1"
    command = ("fairseq-train", small / "data", flags, "--finetune-from-model", last())
    after = run(*command, "--save-dir", tmp_path / "tuned")
    assert after.last("valid_loss") == before.last("valid_loss")
    assert torch.load(last("tuned"))["cfg"]["model"] == torch.load(last())["cfg"]["model"]
    message = refused(*command, "--save-dir", tmp_path / "other", "--encoder-attention-heads 8")
    assert "--encoder-attention-heads is 8 here, but 2 in" in message


@pytest.mark.parametrize(
    ("arch", "flags"),
    [
        ("fine_discriminator", "--dropout 0.3 --attention-dropout 0.2 --negatives 3"),
        ("no_visual", "--dropout 0.3 --label-smoothing 0.2"),
    ],
)
def test_a_run_resumed_without_its_flags_goes_on_as_it_was(train, last, arch, flags):
    criterion = "--criterion label_smoothed_cross_entropy" * (arch == "no_visual")
    train(arch, f"{criterion} {flags} --max-update 4", "whole")
    train(arch, f"{criterion} {flags} --max-update 2")
    train(arch, f"{criterion} --max-update 4")
    torch.testing.assert_close(weights(last()), weights(last("whole")), atol=0, rtol=0)
    train(arch, f"{criterion} --dropout 0.1 --max-update 5")  # given, at its default
    assert torch.load(last())["cfg"]["model"]["dropout"] == 0.1


def test_label_smoothing_gives_one_loss_packed_or_not_and_can_ignore_a_prefix(train):
    frozen = "--lr 1e-30 --max-update 1 --no-save"
    smoothed = (
        f"{frozen} --criterion label_smoothed_cross_entropy --label-smoothing 0.1 --report-accuracy"
    )
    loss = train("no_visual", frozen).last("valid_loss")
    assert train("no_visual", smoothed).last("valid_nll_loss") == pytest.approx(loss, abs=1e-3)
    assert (
        train("no_visual", f"{smoothed} --ignore-prefix-size 1").last("valid_nll_loss")
        < 0.95 * loss
    )


def test_eval_bleu_is_what_mmdial_score_says_and_precision_is_not_inherited(
    small, train, last, tmp_path
):
    flags = """--eval-bleu --eval-bleu-args '{"beam": 2, "max_len_b": 20}' --max-update 60"""
    flags += " --best-checkpoint-metric bleu --maximize-best-checkpoint-metric"
    log = train(
        "no_visual",
        f"{flags} --validate-interval 99 --save-interval 99",
    )
    printed = run(
        "fairseq-generate", small / "data", GENERATE, "--path", last(), "--gen-subset dev --beam 2"
    ).out
    (tmp_path / "gen.out").write_text(printed)
    scored = json.loads(run("mmdial score --json", tmp_path / "gen.out").out)
    assert 5 < log.last("valid_bleu") == pytest.approx(scored["bleu4"], abs=0.01)
    assert printed.endswith(f"BLEU4 = {scored['bleu4']:.2f}\n")
    validated = run(
        "fairseq-validate", small / "data", "--task openvidial --batch-size 8 --path", last()
    )
    assert "(--precision auto)" in validated.out


def test_no_sample_is_dropped_however_long(train, tmp_path):
    lines = ["word " * 60, "yes", "", "no " * 50, "so"]
    for split in ("train", "valid"):
        write_raw(tmp_path / "raw", lines, [[0, 1, 2, 3, 4], [1], [4, 3, 2, 1, 0], [0, 1]], split)
    run("mmdial prepare openvidial", tmp_path / "raw", tmp_path / "data")
    limits = "--max-source-positions 16 --max-target-positions 16 --decoder-learned-pos"
    log = train(
        "no_visual", f"{limits} --max-epoch 1 --no-save --precision auto", data=tmp_path / "data"
    )
    assert log.last("train_bsz") == log.last("valid_bsz") == 9


def test_hydra_trains_the_recipe(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sizes = {"encoder_embed_dim": 16, "encoder_ffn_embed_dim": 16, "encoder_layers": 1}
    command = (
        "fairseq-hydra-train --config-name fine_visual --config-dir",
        ROOT / "examples/openvidial",
        f"task.data={small}/data checkpoint.save_dir={tmp_path}/model optimization.max_epoch=1",
    )
    run(*command, *(f"+model.{name}={size}" for name, size in sizes.items()))
    printed = run(
        "fairseq-generate",
        small / "data",
        GENERATE,
        "--path",
        tmp_path / "model/checkpoint_last.pt",
    ).out
    assert len(field(printed, "D")) == 9
    (resumed,) = run_all([words(*command, "+model.encoder_layers=3")])  # typed, at its default
    assert resumed.code and "--encoder-layers is 3 here, but 1 in" in resumed.err


@pytest.mark.parametrize(
    ("arch", "flags", "cure"),
    [
        ("no_visual", "--criterion negative_sampling", "Use --criterion cross_entropy or"),
        ("fine_discriminator", "--criterion cross_entropy", "Use --criterion negative_sampling"),
        ("no_visual", "--precision int8", "for generating"),
        ("no_visual", "--precision half", "choose one of"),
        ("fine_visual", "--feature-set other", "mmdial extract"),
        ("no_visual", "--encoder-attention-heads 3", "must divide"),
        ("no_visual", "--eval-bleu --best-checkpoint-metric bleu", "Add --maximize"),
        ("no_visual", "--eval-bleu --eval-bleu-args {beam:1}", "as JSON"),
        ("fine_discriminator", "--best-checkpoint-metric ppl", "logs no ppl"),
        ("no_visual", "--eval-bleu --best-checkpoint-metric bleu4", "bleu1, bleu2, bleu."),
        ("no_visual", "--bf16", "Use --precision bf16"),
        pytest.param(
            "no_visual",
            "--fp16 --precision auto",
            "needs a GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is one"),
        ),
        ("no_visual", "--maximize-best-checkpoint-metric", "Remove --maximize"),
    ],
)
def test_flags_that_cannot_work_are_refused_with_the_cure(train, arch, flags, cure):
    assert cure in train(arch, f"{flags} --max-update 1", how=refused)


@pytest.mark.parametrize(
    "command",
    [
        "fairseq-train --arch fine_visual --max-obj 3",
        "fairseq-generate --path a.pt",
        "fairseq-validate",
    ],
)
def test_forgetting_the_task_says_what_to_type(small, command):
    assert "Add --task openvidial" in refused(command, small / "data")


def test_a_plugins_criterion_cannot_keep_the_least_accurate_checkpoint(train, tmp_path):
    (tmp_path / "own_loss").mkdir()
    (tmp_path / "own_loss/__init__.py").write_text(
        "import mmdial_fairseq\n"
        "from fairseq.criterions import cross_entropy as stock, register_criterion\n"
        "@register_criterion('own', dataclass=stock.CrossEntropyCriterionConfig)\n"
        "class Own(stock.CrossEntropyCriterion): ...\n"
    )
    flags = f"--user-dir {tmp_path}/own_loss --criterion own --best-checkpoint-metric accuracy"
    assert "Add --maximize" in train("no_visual", f"{flags} --max-update 1", how=refused)
