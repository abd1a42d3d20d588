"""Generators, their scorers and MI on VisDial."""

import copy
import json
import math
import re
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mmdial_fairseq
from mmdial_fairseq.checkpoint.loading import load_checkpoint
from mmdial_fairseq.compat.commands import Mode
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.hub import Question
from mmdial_fairseq.scoring.likelihood import log_likelihoods
from tests.commands import ROOT, refused, run
from tests.openvidial.helpers import (
    ENCODER,
    arch_flags,
    field,
    random_replies,
    read_nbest,
    tiny_model,
)
from tests.symbols import EOS
from tests.visdial.uneven import TINY, build, make_dialogs, prepare, textbook_metrics

TASK = "--task visdial --precision fp32 --num-workers 0 --log-format json"
TRAIN = f"{TASK} {ENCODER} --optimizer adam --lr 1e-2 --batch-size 8 --max-update 4"
VALID = make_dialogs(9, seed=1)
ROUNDS = [(dialog, n) for dialog in VALID for n in range(len(dialog["rounds"]))]
ARCHS = ("fine_visual", "coarse_visual", "backward_text", "coarse_discriminator")


@pytest.fixture(scope="module")
def models(once, uneven):
    def train(folder):
        for arch in ARCHS:
            run(
                "fairseq-train",
                uneven / "data",
                TRAIN,
                arch_flags(arch),
                "--save-dir",
                folder / arch,
            )

    folder = once("visdial-generators", train)
    return {arch: folder / arch / "checkpoint_last.pt" for arch in ARCHS}


def scorers(models, uneven):
    return {
        "backward_model": models["backward_text"],
        "discriminator": models["coarse_discriminator"],
        "dualvd": uneven / "a.pt",
        "mi_terms": "length,frequency",
        "mi_weights": "4,1,1,2,-1,1",
    }


def as_flags(arguments):
    return [f"--{name.replace('_', '-')}={value}" for name, value in arguments.items()]


def rank(data, path, folder, *flags):
    files = "--out", folder / "ranks.json", "--nbest-out", folder / "n.jsonl"
    run("mmdial rank", data, "--split valid --precision fp32 --path", path, *files, *flags)
    return json.loads((folder / "ranks.json").read_text()), read_nbest(folder / "n.jsonl")


@pytest.fixture(scope="module")
def ranked(once, models, uneven):
    flags = as_flags(scorers(models, uneven))
    return once("visdial-mi", lambda out: rank(uneven / "data", models["fine_visual"], out, *flags))


def question(dialog, number):
    turn, before = dialog["rounds"][number], dialog["rounds"][:number]
    image = {name: dialog[name] for name in ("objects", "boxes", "relations", "captions")}
    history = [(each["question"], each["answer"]) for each in before]
    return Question(turn["question"], turn["options"], image, dialog["caption"], history)


@given(st.data())
def test_the_prefix_tree_gives_the_likelihood_of_each_pair_on_its_own(data):
    models, dataset = [tiny_model("fine_visual", seed) for seed in (0, 1)], random_replies()
    models[0].backbone.beams_at_once = data.draw(st.sampled_from([3, 4096]))
    indices = data.draw(st.lists(st.integers(0, len(dataset) - 1), min_size=1, max_size=4))
    options = st.lists(st.lists(st.integers(4, 6), max_size=4), min_size=1, max_size=6)
    pairs = [(row, [*ids, EOS]) for row in range(len(indices)) for ids in data.draw(options)]
    owners, replies = zip(*pairs, strict=True)
    found = log_likelihoods(models, dataset, np.array(indices), replies, np.array(owners))
    for (row, reply), total in zip(pairs, found, strict=True):
        source = dataset.collater([indices[row]])["net_input"]
        each = [
            m.backbone.log_probs(m.backbone.encode(**source), torch.tensor([reply])) for m in models
        ]
        assert total == pytest.approx(torch.cat(each).exp().mean(0).log().sum().item(), abs=1e-4)


@pytest.mark.parametrize("turns", [0, 1, 3])
@pytest.mark.parametrize("arch", ["fine_visual", "coarse_visual"])
def test_a_context_is_the_caption_the_rounds_and_the_question_with_one_image(
    models, uneven, arch, turns
):
    _, task = load_checkpoint(models[arch], max_src_sent=turns)
    task.load_dataset("valid")
    source = task.dataset("valid").collater(range(len(ROUNDS)))["net_input"]
    (images,) = source["images"].values()
    assert len(images) == len(VALID) and (source["image_index"][:, 1:] == -1).all()
    for row, (dialog, number) in enumerate(ROUNDS):
        said = [
            x for t in dialog["rounds"][: number + 1] for x in (f"{t['question']} ?", t["answer"])
        ]
        expected = " </s> ".join([dialog["caption"], *said[:-1][-turns:], ""]).split()
        symbols = [task.tokenizer.vocabulary.symbols[i] for i in source["src_tokens"][row]]
        assert [symbol for symbol in symbols if symbol != "<pad>"] == expected
        image, objects = images[source["image_index"][row, 0]].numpy(), dialog["objects"]
        if arch == "coarse_visual":
            assert image == pytest.approx(objects.sum(0) / max(1, len(objects)), abs=1e-6)
        else:
            assert (
                np.array_equal(image[: len(objects)], objects) and not image[len(objects) :].any()
            )


def test_each_term_of_the_ranking_is_what_its_model_gives_alone(models, uneven, ranked):
    rows, submission = (
        read_nbest(ranked / "n.jsonl"),
        json.loads((ranked / "ranks.json").read_text()),
    )
    (generator,), task = load_checkpoint(models["fine_visual"], precision="fp32")
    (backward,), _ = load_checkpoint(models["backward_text"], precision="fp32")
    dualvd = mmdial_fairseq.load(uneven / "a.pt", precision="fp32")
    counts = Counter(turn["answer"] for dialog in make_dialogs() for turn in dialog["rounds"])
    task.load_dataset("valid")

    def log_probs(model, source, text):
        target = torch.tensor(task.tokenizer.to_ids([text]))
        return model.backbone.log_probs(model.backbone.encode(**source), target)

    for index, (dialog, number) in enumerate(ROUNDS):
        asked, row = question(dialog, number), rows[index]
        source = task.dataset("valid").collater([index])["net_input"]
        chances = {answer.text: answer.probability for answer in dualvd.rank(*asked)}
        for each in row["hypotheses"]:
            text, own = each["text"], each["own"]
            reply = {"src_tokens": torch.tensor(task.tokenizer.to_ids([text]))}
            expected = [
                log_probs(generator, source, text).sum().item(),
                log_probs(backward, reply, f"{asked.text}?").mean().item(),
                math.log(chances[text]),
                len(text.split()),
                math.log(1 + counts[text]),
            ]
            assert [each["forward"], each["backward"], *own.values()] == pytest.approx(
                expected, abs=1e-3
            )
            terms = [*expected[:2], each["visual"], *expected[2:]]
            assert each["score"] == pytest.approx(np.dot(terms, [4, 1, 1, 2, -1, 1]) / 10, abs=1e-3)
            assert (each["visual"] < 0) == bool(len(dialog["objects"]))
        texts = [each["text"] for each in sorted(row["hypotheses"], key=lambda h: -h["score"])]
        assert submission[index]["ranks"] == [1 + texts.index(text) for text in asked.options]
        assert texts[row["truth"]] == row["reference"] == dialog["rounds"][number]["answer"]
        assert (row["image_id"], row["round_id"]) == (dialog["image_id"], number + 1)


@pytest.mark.parametrize("metric", ["mrr", "ndcg"])
def test_tuned_weights_give_rank_the_score_that_tune_reports(
    models, uneven, ranked, tmp_path, metric
):
    lists = ranked / "n.jsonl"
    tuned = json.loads(run("mmdial tune", lists, f"--metric {metric} --json --test", lists).out)
    alone = {record["system"]: record[metric] for record in tuned["tests"][0]}
    assert len(alone) == 7 and tuned[metric] == alone["tuned"] == max(alone.values())
    flags = as_flags(scorers(models, uneven) | {"mi_weights": tuned["mi_weights"]})
    submission, _ = rank(uneven / "data", models["fine_visual"], tmp_path, *flags)
    assert textbook_metrics(VALID, submission)[metric] == pytest.approx(tuned[metric])
    assert "frequency only" in run("mmdial tune", lists).out


def test_no_later_answer_reaches_an_earlier_round(models, uneven, ranked, tmp_path):
    changed = copy.deepcopy(VALID)
    dialog = next(dialog for dialog in changed if len(dialog["rounds"]) == 4)
    turn = dialog["rounds"][2]
    turn["answer"] = next(option for option in turn["options"] if option != turn["answer"])
    prepare(tmp_path, make_dialogs())
    data, flags = prepare(tmp_path, changed, "valid"), as_flags(scorers(models, uneven))
    _, after = rank(data, models["fine_visual"], tmp_path, *flags)

    def terms(row):
        ordered = sorted(row["hypotheses"], key=lambda each: each["text"])
        return np.array([[h["forward"], h["own"]["dualvd"], h["score"]] for h in ordered])

    for index, row in read_nbest(ranked / "n.jsonl").items():
        moved = np.abs(terms(row) - terms(after[index])).max(0) > 1e-5
        assert moved.tolist() == [(row["image_id"], row["round_id"]) == (dialog["image_id"], 4)] * 3


def test_an_exported_folder_ranks_and_writes_as_the_commands_do(models, uneven, ranked, tmp_path):
    flags, folder = as_flags(scorers(models, uneven)), tmp_path / "folder"
    path = ("--path", models["fine_visual"], "--max-len-b 6 --beam 3")
    run("mmdial export", folder, *path, *flags)
    model = mmdial_fairseq.load(folder, precision="fp32")
    questions = [question(*each) for each in ROUNDS]
    rows = read_nbest(ranked / "n.jsonl")
    for index, answers in enumerate(model.rank_batch(questions, batch_size=5)):
        assert [answer.text for answer in answers] == [h["text"] for h in rows[index]["hypotheses"]]

    out = ("--gen-subset valid --nbest-out", tmp_path / "n.jsonl")
    printed = run("fairseq-generate", uneven / "data", TASK, *path, *flags, *out).out
    rows, truths = read_nbest(tmp_path / "n.jsonl"), field(printed, "T")
    for index, reply in enumerate(model.answer_batch(questions)):
        assert reply.text == field(printed, "D")[index]
        expected = [each["score"] for each in rows[index]["hypotheses"]]
        assert [each.score for each in reply.hypotheses] == pytest.approx(expected, abs=1e-4)
        dialog, number = ROUNDS[index]
        assert truths[index] == dialog["rounds"][number]["answer"]
    (tmp_path / "written.out").write_text(printed)
    assert json.loads(run("mmdial score --json", tmp_path / "written.out").out)["replies"] == len(
        ROUNDS
    )


def test_chat_writes_or_chooses_with_a_generator(models, tmp_path):
    chat = ("mmdial chat", models["fine_visual"], "--caption 'a red cat' --beam 2")
    written = mmdial_fairseq.load(models["fine_visual"], beam=2).answer(
        "is a dog", caption="a red cat"
    )
    assert run(*chat, stdin="is a dog\n").out.strip() == f"bot> {written.text}"
    (tmp_path / "answers.txt").write_text("yes\nno\n")
    assert re.fullmatch(
        "bot> (yes|no)\n", run(*chat, "--answers", tmp_path / "answers.txt", stdin="a\n").out
    )


def test_a_withheld_answer_is_written_but_never_scored(models, tmp_path):
    dialogs = make_dialogs(3, seed=2)
    for dialog in dialogs:
        for turn in dialog["rounds"]:
            turn.pop("relevance", None)
        for turn in dialog["rounds"][:-1]:
            turn["options"] = []
        dialog["rounds"][-1]["answer"] = None
    prepare(tmp_path, make_dialogs())
    data, path = prepare(tmp_path, dialogs, "test"), models["coarse_visual"]
    printed = run("fairseq-generate", data, TASK, "--max-len-b 3 --path", path).out
    assert len(field(printed, "D")) == 3 and not field(printed, "T")
    assert "no true answers" in refused("mmdial grounding", data, "--split test --path", path)
    assert "no true answers" in refused(
        "fairseq-generate", data, TASK, "--score-reference --path", path
    )


def test_a_dualvd_takes_a_plugins_term_and_a_function(uneven, tmp_path):
    flags = f"--user-dir {ROOT}/examples/plugin --mi-terms novelty --mi-weights 1,-3"
    _, rows = rank(uneven / "data", uneven / "a.pt", tmp_path, flags)

    def novelty(turns, reply):
        return np.mean([word not in " ".join(turns).split() for word in reply.split()])

    model = mmdial_fairseq.load(
        uneven / "a.pt", mi_terms=novelty, mi_weights=(1, -3), precision="fp32"
    )
    for index, answers in enumerate(model.rank_batch([question(*each) for each in ROUNDS])):
        scores = torch.tensor([each["score"] for each in rows[index]["hypotheses"]])
        assert [a.probability for a in answers] == pytest.approx(
            scores.softmax(0).tolist(), abs=1e-4
        )
    with pytest.raises(InputError, match="only ranks"):
        model.answer("is a dog")


def test_a_short_history_is_the_whole_of_a_dialog_that_was_cut(uneven):
    whole, short = (
        mmdial_fairseq.load(uneven / "b.pt", precision="fp32", max_src_sent=n) for n in (0, 3)
    )
    questions = [question(*each) for each in ROUNDS]
    expected = whole.rank_batch([asked._replace(history=asked.history[-1:]) for asked in questions])
    short.task.load_dataset("valid")
    dataset = short.task.dataset("valid")
    for ranking, answers in zip(
        short.task.ranker(short.models, dataset).over(dataset, 4), expected, strict=True
    ):
        chances = np.exp(ranking.log_probabilities[[answer.index for answer in answers]])
        assert chances == pytest.approx([answer.probability for answer in answers], abs=1e-5)


def test_in_batch_negatives_are_the_batchs_true_answers(uneven, tmp_path):
    flags = "--arch dualvd_glcap --in-batch-negatives --batch-size 99 --max-update 1 --lr 0"
    trained = run("fairseq-train", uneven / "data", TINY, flags, "--dropout 0 --save-dir", tmp_path)
    model, dialogs = (
        mmdial_fairseq.load(tmp_path / "checkpoint_last.pt", precision="fp32"),
        make_dialogs(),
    )
    answers = sorted({turn["answer"] for dialog in dialogs for turn in dialog["rounds"]})
    bits = [
        -math.log2(found.probability)
        for dialog in dialogs
        for number, turn in enumerate(dialog["rounds"])
        for found in model.rank(*question(dialog, number)._replace(options=answers))
        if found.text == turn["answer"]
    ]
    assert trained.last("train_loss") == pytest.approx(np.mean(bits), abs=2e-3)


def test_a_batch_has_like_questions_the_popular_answers_and_each_round_once(tmp_path):
    topics = ("a cat", "big dog", "is red", "near the", "the yes")
    dialogs = make_dialogs(8)
    for number, dialog in enumerate(dialogs):
        dialog["rounds"] = [
            {"question": topic, "answer": "no" if n else f"{topic} {number}", "options": []}
            for n in range(20)
            for topic in topics
        ]
    task, model = build(prepare(tmp_path, dialogs), "dualvd_glcap", in_batch_negatives=True)
    task.mode, task.inputs.models = Mode.TRAIN, [model]
    task.load_dataset("train")
    dataset = task.dataset("train")
    text, asked = dataset.corpus.dialogs.text, dataset.corpus.dialogs.questions

    order = dataset.ordered_indices()
    dataset.set_epoch(2)

    assert sorted(order) == list(range(800)) and (order != dataset.ordered_indices()).any()
    batches = [dataset.collater(dataset.__getitems__(part)) for part in order.reshape(-1, 20)]
    commonest = [max(Counter(map(text, asked[each["id"]])).values()) for each in batches]
    assert 12 < np.mean(commonest) < 17  # about 6.5 at random
    always = set.intersection(*({*map(text, each["answer_ids"].tolist())} for each in batches))
    assert len(always) == 30 and "no" in always
