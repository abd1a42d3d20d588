"""`--pretrained` through the commands, with tiny models that have real tokenizers."""

import json
import shutil

import numpy as np
import pytest
import torch

import mmdial_fairseq
from mmdial_fairseq.checkpoint.loading import load_checkpoint
from mmdial_fairseq.demo.openvidial_scenes import write_corpus
from mmdial_fairseq.hub import Question
from tests.commands import ROOT, refused, run, run_distributed
from tests.openvidial.helpers import QUIET, TRAIN, arch_flags, field, read_nbest, weights, write_raw
from tests.visdial.uneven import whole_batch

LINES = ["Who’s there?", "Only me {ñ} ☃.", "Come in.", "Thank you."]
TUNE = f"{QUIET} --optimizer adam --lr 1e-2 --batch-size 8 --no-epoch-checkpoints --dropout 0"
TUNE += " --validate-interval 1000 --save-interval 1000"
PAIRS = "--arch coarse_discriminator --criterion negative_sampling --hidden-dim 8"


@pytest.fixture(scope="module")
def data(once):
    def build(folder):
        for seed, split in enumerate(("train", "valid", "test")):
            write_raw(folder / "raw", LINES * 2, [[0, 1, 2, 3], [4, 5, 6, 7]], split)
            for kind, shape in {"features": (8, 6), "objects": (8, 2, 6)}.items():
                values = np.random.default_rng(seed).normal(size=shape)
                np.save(folder / f"raw/{split}.{kind}.npy", values)
        run("mmdial prepare openvidial", folder / "raw", folder / "data")

    return once("pretrained-data", build) / "data"


@pytest.fixture(scope="module")
def trained(once, tiny, data):
    """The folder that it started from is gone afterwards."""

    def trained(family, flags, updates=1):
        def build(folder):
            start = ("--pretrained", shutil.copytree(tiny / family, folder / "start"))
            ending = ("--max-update", updates, "--save-dir", folder)
            log = run("fairseq-train", data, TUNE, flags, *start, *ending)
            (folder / "valid.json").write_text(json.dumps(log.records("valid_loss")[-1]))
            shutil.rmtree(folder / "start")

        return once(f"pretrained-{family}-{flags.split()[1]}", build) / "checkpoint_last.pt"

    return trained


def generate(data, path, *flags):
    return run("fairseq-generate", data, QUIET, "--max-len-b 25 --path", path, *flags).out


@pytest.mark.parametrize(
    ("family", "arch"), [("bart", "coarse_visual"), ("t5", "no_visual"), ("llama", "fine_visual")]
)
def test_a_generator_learns_and_prints_the_text_as_data_has_it(trained, data, family, arch):
    path = trained(family, f"--arch {arch}", 120)
    printed = generate(data, path, "--beam 2")
    assert field(printed, "T") == dict(enumerate(LINES[1:] * 2))
    assert field(printed, "S")[1] == f"{LINES[0]} [SEP] {LINES[1]}"
    assert [field(printed, "D")[id] for id in (1, 2)] == LINES[2:]

    scored = field(generate(data, path, "--score-reference --gen-subset valid"), "P")
    bits = -np.mean([sum(map(float, row.split())) for row in scored.values()])
    logged = json.loads(path.with_name("valid.json").read_text())["valid_bits_per_reply"]
    assert float(logged) == pytest.approx(bits, abs=0.01)


def test_mi_mixes_three_vocabularies_and_the_api_agrees(trained, data, tmp_path):
    generator = trained("t5", "--arch no_visual", 120)
    backward, visual = trained("bart", "--arch backward_text"), trained("bert", PAIRS)
    scorers = ("--backward-model", backward, "--discriminator", visual)
    generate(data, generator, *scorers, "--beam 3 --nbest-out", tmp_path / "n.jsonl")
    row = read_nbest(tmp_path / "n.jsonl")[1]
    assert (row["context"], row["reference"]) == (LINES[:2], LINES[2])

    options = {"precision": "fp32", "beam": 3, "max_len_b": 25}
    model = mmdial_fairseq.load(generator, backward_model=backward, discriminator=visual, **options)
    reply = model.reply(LINES[:2], {"features": np.load(data.parent / "raw/test.features.npy")[2]})
    for found, expected in zip(reply.hypotheses, row["hypotheses"], strict=True):
        assert found.terms == pytest.approx(
            {name: expected[name] for name in found.terms}, abs=1e-3
        )


def test_outputs_are_scored_beside_those_of_a_model_from_nothing(trained, data, tmp_path):
    run(
        "fairseq-train", data, TRAIN, arch_flags("no_visual"), "--max-update 1 --save-dir", tmp_path
    )
    paths = {"own": tmp_path / "checkpoint_last.pt", "t5": trained("t5", "--arch no_visual", 120)}
    for name, path in paths.items():
        (tmp_path / name).write_text(generate(data, path, "--precision int8 --cpu --beam 1"))
    own, t5 = json.loads(run("mmdial score --json", tmp_path / "own", tmp_path / "t5").out)
    assert t5["bleu1"] > 30 > own["bleu1"]


def test_resuming_needs_neither_the_flag_nor_the_folder(trained, data, tmp_path):
    shutil.copy(trained("bart", "--arch backward_text"), tmp_path)
    flags = ("--arch backward_text --max-update 2 --save-dir", tmp_path)
    assert "Loaded checkpoint" in run("fairseq-train", data, TUNE, *flags).out
    assert "Leave that flag out" in refused("fairseq-train", data, TUNE, *flags, "--pretrained x")


def test_a_discriminator_starts_from_a_generators_encoder(trained, data, tmp_path):
    generator = trained("bart", "--arch coarse_visual", 120)
    flags = ("--finetune-from-model", generator, "--lr 0 --max-update 1 --save-dir", tmp_path)
    run("fairseq-train", data, TUNE, PAIRS, *flags)
    theirs, mine = weights(generator), weights(tmp_path / "checkpoint_last.pt")
    encoder = [name for name in mine if name.startswith("encoder.")]
    assert len(encoder) > 10 and all(torch.equal(mine[name], theirs[name]) for name in encoder)


def test_a_frozen_encoder_stays_as_it_is_while_the_rest_learns(trained, data, tmp_path):
    start = trained("bert", PAIRS)
    flags = ("--finetune-from-model", start, "--freeze-encoder --max-update 2 --save-dir", tmp_path)
    run("fairseq-train", data, TUNE, PAIRS, *flags)
    before, after = weights(start), weights(tmp_path / "checkpoint_last.pt")
    changed = {name.split(".")[0] for name in after if not torch.equal(before[name], after[name])}
    assert changed == {"token_projection", "image_projection", "output"}


def test_a_plugins_fusion_on_two_ranks_with_grounding(tiny, small, tmp_path):
    data = small / "data"
    plugin = f"--user-dir {ROOT}/examples/plugin"
    start = ("--arch gated_visual --pretrained", tiny / "llama", "--batch-size 3 --max-update 3")
    run_distributed("fairseq-train", data, plugin, TUNE, *start, "--save-dir", tmp_path)
    model = ("--path", tmp_path / "checkpoint_last.pt", "--split valid --json --precision fp32")
    assert json.loads(run("mmdial grounding", data, plugin, *model).out)["nll_gain"] != 0


def test_a_judge(trained, tiny, tmp_path):
    """The generator knows only other lines, so its replies are easy to tell from these."""
    path, data = trained("t5", "--arch no_visual", 120), tmp_path / "data"
    write_corpus(tmp_path / "raw", {"train": 2, "valid": 40, "test": 15}, images=False)
    run("mmdial prepare openvidial", tmp_path / "raw", data)
    for split in ("valid", "test"):
        (tmp_path / split).write_text(generate(data, path, "--beam 1 --gen-subset", split))
    files = ("--valid", tmp_path / "valid", "--test", tmp_path / "test", "--no-controls --json")
    flags = f"--updates 100 --train-flags '--pretrained {tiny}/bert --lr 1e-2 --patience 20'"
    (scores,) = json.loads(run("mmdial adversarial", data, *files, flags).out)
    assert scores["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--arch no_visual --pretrained {}/bert", "is a bert model"),
        (f"{PAIRS} --pretrained {{}}/llama", "is a llama model"),
        ("--arch no_visual --pretrained {}/bart --encoder-layers 2", "Leave out --encoder-layers"),
        ("--arch no_visual --pretrained {}/nothing", "Cannot load"),
    ],
)
def test_what_cannot_work_is_refused(tiny, data, tmp_path, flags, message):
    assert message in refused(
        "fairseq-train", data, TUNE, flags.format(tiny), "--save-dir", tmp_path
    )


@pytest.fixture(scope="module")
def dualvd(once, tiny, uneven):
    def build(folder):
        flags = (
            "--task visdial --arch dualvd --criterion dualvd_ranking --hidden-dim 16 --dropout 0 "
            "--optimizer adam --lr 5e-3 --batch-size 7 --max-epoch 30 --validate-interval 30 "
            "--save-interval 30 --precision fp32 --num-workers 0 --log-format json --pretrained"
        )
        log = run("fairseq-train", uneven / "data", flags, tiny / "bert", "--save-dir", folder)
        assert log.last("train_loss") < 0.8 * float(log.records("train_loss")[0]["train_loss"])

    return once("pretrained-dualvd", build) / "checkpoint_last.pt"


@torch.no_grad()
def test_dualvd_sees_no_later_answer(dualvd, uneven):
    (model,), task = load_checkpoint(dualvd, data=uneven / "data", precision="fp32", cpu=True)
    inputs = whole_batch(task)["net_input"]
    before, _ = model.encode_questions(inputs)
    later = torch.arange(inputs["history"].size(1)) >= inputs["history_lengths"][:, :1]
    after, _ = model.encode_questions(
        inputs | {"history": inputs["history"].masked_fill(later, 2000)}
    )
    first = inputs["asked"] % inputs["history_lengths"].size(1) == 0
    assert ((before - after).abs().amax(1) < 1e-5).tolist() == first.tolist()


@torch.no_grad()
def test_dualvds_answers_are_read_whole_from_their_prefix_tree(dualvd, uneven):
    (model,), task = load_checkpoint(dualvd, data=uneven / "data", precision="fp32", cpu=True)
    batch, corpus = whole_batch(task), task.dataset("train").corpus
    for sentence, found in zip(
        batch["answer_ids"], model.encode_answers(batch["answers"]), strict=True
    ):
        (ids,) = task.inputs.tokenizer.to_ids([corpus.dialogs.text(sentence)])
        if 1 < len(ids) <= 21:
            states = model.embed(torch.tensor([ids])).states
            torch.testing.assert_close(found, model.answer_lstm.project(states.mean(0)))


def test_dualvd_explains_and_ranks_in_the_api(dualvd, uneven):
    printed = run("mmdial explain", uneven / "data", "--json --dialogs 1 --path", dualvd).out
    assert json.loads(printed)[0]["rounds"][0]["answers"]
    (model,), _ = load_checkpoint(dualvd)
    widths = model.metadata.widths
    image = {"objects": np.ones((2, widths["objects"])), "captions": ["a dog"]}
    image["relations"] = np.ones((2, 2, widths["relations"]))
    (answers,) = mmdial_fairseq.load(dualvd).rank_batch([Question("a dog?", ["yes", "no"], image)])
    assert sum(answer.probability for answer in answers) == pytest.approx(1)


@pytest.mark.parametrize("family", ["bart", "t5", "llama"])
def test_a_generator_ranks_visdials_options_by_their_likelihood(tiny, uneven, tmp_path, family):
    flags = "--task visdial --arch fine_visual --max-update 2 --disable-validation --pretrained"
    run("fairseq-train", uneven / "data", TUNE, flags, tiny / family, "--save-dir", tmp_path)
    path, files = (
        tmp_path / "checkpoint_last.pt",
        ("--out", tmp_path / "r", "--nbest-out", tmp_path / "n"),
    )
    run("mmdial rank", uneven / "data", "--split valid --precision fp32 --path", path, *files)
    (model,), task = load_checkpoint(path, precision="fp32")
    task.load_dataset("valid")
    for index, row in list(read_nbest(tmp_path / "n").items())[::4]:
        encoded = model.backbone.encode(**task.dataset("valid").collater([index])["net_input"])
        for each in row["hypotheses"]:
            target = torch.tensor(task.tokenizer.to_ids([each["text"]]))
            expected = model.backbone.log_probs(encoded, target).sum().item()
            assert each["forward"] == pytest.approx(expected, rel=1e-4)
