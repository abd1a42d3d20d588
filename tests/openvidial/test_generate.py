"""fairseq-generate, fairseq-validate and fairseq-interactive on the demo's models."""

import math
import shutil

import numpy as np
import pytest
import torch
from fairseq import checkpoint_utils

from mmdial_fairseq.checkpoint.loading import load_checkpoint
from tests.commands import refused, run
from tests.openvidial import literal
from tests.openvidial.helpers import GENERATE, QUIET, field, lines_of, read_nbest, write_raw


@pytest.fixture(scope="module")
def best(scenes):
    return lambda *names: ":".join(f"{scenes}/{name}/checkpoint_best.pt" for name in names)


@pytest.fixture(scope="module")
def data(scenes, once):
    """A few of the demo's test episodes, out of order, under its vocabulary."""

    def build(directory):
        lines = (scenes / "raw/test.origin.txt").read_text().splitlines()
        write_raw(directory / "raw", lines, [[8, 9, 10, 11], [4], [0, 1, 2, 3], [20, 21]], "test")
        for kind in ("features", "objects"):
            shutil.copy(scenes / f"raw/test.{kind}.npy", directory / "raw")
        run(
            "mmdial prepare openvidial",
            directory / "raw",
            directory / "data",
            "--tokenizer-from",
            scenes / "data",
        )

    return once("few-scenes", build) / "data"


@pytest.fixture(scope="module")
def generate(data, best):
    def command(names, flags="", how=run):
        result = how("fairseq-generate", data, GENERATE, "--path", best(*names.split()), flags)
        return getattr(result, "out", result)

    return command


@pytest.fixture(scope="module")
def plain(generate):
    return generate("CV", "--nbest 5")


@pytest.fixture(scope="module")
def mi(best):
    return f"--backward-model {best('backward')} --discriminator {best('coarse')}"


def test_the_output_is_plain_text_with_every_reply_once(scenes, plain):
    lines = (scenes / "raw/test.origin.txt").read_text().splitlines()
    assert field(plain, "T") == dict(enumerate(lines[id] for id in (9, 10, 11, 1, 2, 3, 21)))
    assert field(plain, "S")[1] == f"{lines[8]} [SEP] {lines[9]}"
    assert field(plain, "D")[0] == lines[9]


@torch.no_grad()
def test_each_term_is_that_models_own_score_of_the_pair(scenes, generate, best, tmp_path):
    """With four models of three sizes in one process, and a weight for each discriminator."""
    scorers = f"--backward-model {best('backward')} --discriminator {best('coarse', 'fine')}"
    flags = f"{scorers} --mi-weights 4,3,2,1 --beam 4 --mi-nbest 3 --nbest-out {tmp_path}/n.jsonl"
    printed = generate("FV", f"{flags} --predict-first-turn")
    loaded = {
        n: load_checkpoint(best(n), precision="fp32", cpu=True)
        for n in ("FV", "backward", "coarse", "fine")
    }
    forward, backward, coarse, fine = (models[0] for models, _ in loaded.values())
    to_ids = loaded["FV"][1].tokenizer.to_ids
    features, objects = (
        np.load(scenes / f"raw/test.{kind}.npy") for kind in ("features", "objects")
    )
    rows, compared = read_nbest(tmp_path / "n.jsonl"), 0
    assert [rows[id]["turn"] for id in range(11)] == [8, 9, 10, 11, 4, 0, 1, 2, 3, 20, 21]
    for id, row in rows.items():
        scores = [h["score"] for h in row["hypotheses"]]
        assert len(scores) == 3 and scores == sorted(scores, reverse=True)
        hypothesis, context = row["hypotheses"][0], to_ids(row["context"])
        assert field(printed, "D")[id] == hypothesis["text"]
        (reply,) = to_ids([hypothesis["text"]])
        if loaded["FV"][1].target_dictionary.string(reply) != field(printed, "H")[id]:
            continue  # the model spelt it in other pieces than the tokenizer does
        seen = objects[[*row["context_turns"], row["turn"]]]
        expected = [
            literal.log_probs(forward, context, reply, objects=seen).mean(),
            literal.log_probs(backward, [reply], context[-1]).mean() if context else 0,
            literal.log_q(coarse, reply, features[row["turn"]]),
            literal.log_q(fine, reply, objects[row["turn"]]),
        ]
        terms = [hypothesis["forward"], hypothesis["backward"], *hypothesis["visual"]]
        assert terms == pytest.approx([float(term) for term in expected], abs=1e-4)
        assert hypothesis["score"] == pytest.approx(np.dot(terms, [0.4, 0.3, 0.2, 0.1]), abs=1e-5)
        compared += 1
    assert compared >= 7


def test_weights_1_0_0_give_plain_beam_search(generate, plain, mi):
    reranked = generate("CV", f"--nbest 5 {mi} --mi-weights 1,0,0")
    for letter in "HDP":
        assert lines_of(reranked, letter) == lines_of(plain, letter)


def test_shards_join_up_into_the_whole(generate, plain, tmp_path):
    joined, listed = {}, []
    for shard in range(2):
        flags = f"--num-shards 2 --shard-id {shard} --nbest-out {tmp_path}/n.jsonl"
        joined |= field(generate("CV", flags), "D")
        listed += read_nbest(tmp_path / f"n.shard{shard}.jsonl")
    assert joined == field(plain, "D")
    assert sorted(listed) == sorted(joined)


def test_an_ensemble_averages_the_probabilities_of_models_with_different_inputs(generate):
    def probabilities(names):
        rows = field(generate(names, "--score-reference"), "P")
        return 2 ** np.array([float(p) for id in sorted(rows) for p in rows[id].split()])

    blind, seeing, both = map(probabilities, ("NV", "FV", "NV FV"))
    assert abs(blind - seeing).max() > 0.3
    np.testing.assert_allclose(both, (blind + seeing) / 2, atol=1e-3)
    searched = generate("NV FV")
    assert field(searched, "D") == field(searched, "T")


def test_a_prefix_is_kept(generate, mi):
    printed = generate("NV", f"--prefix-size 4 {mi}")
    for id, reference in field(printed, "T").items():
        assert field(printed, "D")[id].split()[:4] == reference.split()[:4]


@pytest.mark.parametrize(
    "flags", ["--sampling --temperature 3", "--diverse-beam-groups 2 --diverse-beam-strength 20"]
)
def test_other_searches_feed_the_same_reranker(generate, plain, mi, flags, tmp_path):
    printed = generate("CV", f"{flags} --beam 4 --nbest 4 {mi} --nbest-out {tmp_path}/n.jsonl")
    assert [len(rows) for rows in lines_of(printed, "D").values()] == [4] * 7
    beams = {text for rows in lines_of(plain, "D").values() for _, text in rows}
    hypotheses = [h for row in read_nbest(tmp_path / "n.jsonl").values() for h in row["hypotheses"]]
    assert {h["text"] for h in hypotheses} - beams
    assert all(h["backward"] < 0 and h["visual"] < 0 for h in hypotheses)


@pytest.mark.parametrize("flag", ["--precision bf16", "--precision int8", "--fp16"])
def test_lower_precision_gives_the_same_replies_where_the_model_is_sure(generate, best, flag):
    scorers = f"--backward-model {best('backward')} --discriminator {best('coarse', 'fine')}"
    printed = generate("FV", f"--precision auto {flag} --cpu --beam 1 {scorers}")
    assert flag == "--fp16" or f"precision: {flag.split()[1]}" in printed
    assert field(printed, "D") == field(printed, "T")


def test_validate_on_other_data_agrees_with_scoring_the_references(data, best, generate):
    logged = run(
        "fairseq-validate",
        data,
        QUIET,
        "--path",
        best("NV"),
        "--valid-subset test --batch-size 3 --eval-bleu",
    )
    bits = [
        float(p)
        for row in field(generate("NV", "--score-reference"), "P").values()
        for p in row.split()
    ]
    assert logged.last("test_loss") == pytest.approx(-sum(bits) / len(bits), abs=1e-3)
    assert 30 < logged.last("test_bleu") < logged.last("test_bleu1") < 100


def test_interactive_replies_to_typed_turns_and_points_to_chat_for_images(scenes, best):
    typed = (
        "Hi, I am Gus. Where are we? [SEP] We are on the moon. What colour is the nut? [SEP] "
        "The nut is red. Who am I?\n"
    )
    command = ("fairseq-interactive", scenes / "data", GENERATE, "--path")
    printed = run(*command, best("NV"), stdin=f"\ufeff{typed}").out
    assert field(printed, "S")[0].startswith("▁Hi ")
    assert field(printed, "D") == {0: "You are Gus."}
    assert "mmdial chat" in refused(*command, best("CV"), stdin=typed)


@pytest.mark.parametrize(
    ("names", "flags", "cure"),
    [
        ("coarse", "", "--discriminator"),
        ("NV", "--backward-model {NV}", "no_visual checkpoint, not a backward_text"),
        ("NV", "--discriminator {backward}", "not a discriminator"),
        ("NV", "--mi-weights 1,1,0", "Add --backward-model"),
        ("NV", "--discriminator {coarse} --mi-nbest 9", "--beam"),
        ("NV", "--gen-subset train", "no split 'train'"),
        ("NV", "--retain-dropout", "--sampling"),
        ("NV", "--max-tokens 2", "less than one sample's"),
        ("CV", "--feature-set vit", "--feature-set default"),
    ],
)
def test_what_cannot_work_is_refused_with_the_cure(generate, best, names, flags, cure):
    paths = {name: best(name) for name in ("NV", "backward", "coarse")}
    assert cure in generate(names, flags.format(**paths), refused)


def test_another_vocabulary_or_feature_width_is_refused(scenes, best, tmp_path):
    for split in ("train", "test"):
        raw = write_raw(tmp_path / "raw", ["other words", "than those"], [[0, 1]], split)
        np.save(raw / f"{split}.features.npy", np.ones((2, 7)))
    run("mmdial prepare openvidial", raw, tmp_path / "own")
    run("mmdial prepare openvidial", raw, tmp_path / "reused", "--tokenizer-from", scenes / "data")
    assert "different vocabularies" in refused(
        "fairseq-generate", tmp_path / "own", GENERATE, "--path", best("NV")
    )
    assert "7 wide" in refused(
        "fairseq-generate", tmp_path / "reused", GENERATE, "--path", best("CV")
    )


def test_post_process_spells_out_unseen_characters(scenes, best, tmp_path):
    raw = write_raw(tmp_path / "raw", ["Hi", "Un café, Q?"], [[0, 1]], "test")
    run("mmdial prepare openvidial", raw, tmp_path / "data", "--tokenizer-from", scenes / "data")
    flags = f"{GENERATE} --post-process sentencepiece --score-reference --path {best('NV')}"
    printed = run("fairseq-generate", tmp_path / "data", flags).out
    assert field(printed, "T") == field(printed, "D") == {0: "Un café, Q?"}


def test_a_checkpoint_builds_with_data_gone(best, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the demo's DATA was a relative path
    (model,), cfg, task = checkpoint_utils.load_model_ensemble_and_task([best("FV")])
    assert not (tmp_path / cfg.task.data).exists()
    assert model.metadata.widths == {"objects": 32}
    assert (
        task.tokenizer.to_text(task.tokenizer.to_ids(["The tent is blue."])[0])
        == "The tent is blue."
    )
    assert math.prod(model.decoder.words.weight.shape) == len(task.target_dictionary) * 64


def test_both_outputs_say_that_the_data_was_pretokenized(scenes, best, tmp_path):
    raw = write_raw(tmp_path / "raw", ["Who am I ?", "You are Ada ."], [[0, 1]], "test")
    data, nbest = tmp_path / "data", tmp_path / "n.jsonl"
    run("mmdial prepare openvidial", raw, data, "--pretokenized --tokenizer-from", scenes / "data")
    printed = run("fairseq-generate", data, GENERATE, "--path", best("NV"), "--nbest-out", nbest)
    assert "text is pretokenized" in printed.out
    assert (read_nbest(nbest)[0]["pretokenized"], read_nbest(nbest)[0]["split"]) == (True, "test")
