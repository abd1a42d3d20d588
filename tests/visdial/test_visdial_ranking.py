"""`mmdial rank`, fairseq-generate, and ranking in memory."""

import json
import re
import shutil
from itertools import cycle, islice, product

import numpy as np
import pytest
import torch

from mmdial_fairseq.checkpoint.loading import load_checkpoint
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.grounding import visdial_grounding
from mmdial_fairseq.evaluation.submission import write_submission
from mmdial_fairseq.hub import Question, load
from mmdial_fairseq.hub.answers import Answerer
from mmdial_fairseq.hub.images import Extractors
from mmdial_fairseq.scoring import ranking
from tests.commands import refused, run
from tests.visdial.uneven import (
    WORDS,
    build,
    make_dialogs,
    prepare,
    scores_of,
    whole_batch,
    write_files,
)

VALID = make_dialogs(9, seed=1)


def probabilities(checkpoint, data, split="valid"):
    """By the training path: the batch's own prefix tree, and no ranker."""
    (model,), task = load_checkpoint(checkpoint, data=data, precision="fp32", cpu=True)
    with torch.no_grad():
        return scores_of(model, whole_batch(task, split)).softmax(dim=1).numpy()


def test_rank_averages_the_probabilities_of_different_architectures(uneven, tmp_path):
    out, both = tmp_path / "ranks.json", f"{uneven}/a.pt:{uneven}/b.pt"
    run(
        "mmdial rank",
        uneven / "data",
        f"--split valid --batch-size 2 --num-workers 1 --precision fp32 --path {both} --out",
        out,
    )

    each = [probabilities(uneven / name, uneven / "data") for name in ("a.pt", "b.pt")]
    submission = json.loads(out.read_text())
    names = [(d["image_id"], number + 1) for d in VALID for number in range(len(d["rounds"]))]
    assert [(entry["image_id"], entry["round_id"]) for entry in submission] == names
    for entry, mean in zip(submission, np.mean(each, axis=0), strict=True):
        assert (np.diff(mean[np.argsort(entry["ranks"])]) < 1e-6).all()
        assert sorted(entry["ranks"]) == list(range(1, np.count_nonzero(mean) + 1))


def test_ranks_are_scored_only_against_the_options_that_were_ranked(uneven, tmp_path):
    dialogs, ranks = make_dialogs(9, seed=1), tmp_path / "ranks.json"
    run("mmdial rank", uneven / "data", "--split valid --path", uneven / "a.pt", "--out", ranks)
    score = ("mmdial score-ranks", ranks, "--dialogs")

    run(*score, write_files(tmp_path, dialogs)["dialogs"])
    dialogs[1]["rounds"][1]["options"].reverse()

    message = refused(*score, write_files(tmp_path, dialogs)["dialogs"])
    assert f"(image {dialogs[1]['image_id']}, round 2): it ranks other options" in message


@pytest.mark.parametrize("built", [True, False])
def test_of_a_hundred_options_only_built_ones_are_named_in_a_submission(uneven, tmp_path, built):
    """The others may be the challenge's, whose format has three fields."""
    dialogs, ranks = make_dialogs(60, seed=1), tmp_path / "ranks.json"
    answers = [" ".join(words) for words in islice(product(WORDS, repeat=3), 100)]
    for turn, answer in zip((t for d in dialogs for t in d["rounds"]), cycle(answers)):
        turn.update(answer=answer, options=[] if built else answers)
        turn.pop("relevance", None)
    flags = {"tokenizer_from": uneven / "data", "dense": None}
    data = prepare(tmp_path, dialogs, "valid", **flags)
    run("mmdial rank", data, "--split valid --path", uneven / "b.pt", "--out", ranks)
    score = ("mmdial score-ranks", ranks, "--dialogs", data / "valid.dialogs")

    run(*score)

    entry = json.loads(ranks.read_text())[0]
    assert len(entry["ranks"]) == 100
    assert list(entry) == ["image_id", "round_id", "ranks", *["options_digest"] * built]
    if built:
        assert "has built options" in refused(*score, "--dense", uneven / "valid/dense.json")
        prepare(tmp_path, dialogs, "valid", seed=2, overwrite=True, **flags)
        assert "ranks other options" in refused(*score)


def test_a_test_split_is_ranked_on_its_last_rounds_with_their_history(uneven, tmp_path):
    dialogs = make_dialogs(9, seed=1)
    for dialog in dialogs:
        *earlier, last = dialog["rounds"]
        dialog["rounds"] = [
            *({**turn, "options": []} for turn in earlier),
            {**last, "answer": None},
        ]
    data = prepare(tmp_path, dialogs, "test", tokenizer_from=uneven / "a.pt")
    lasts = np.cumsum([len(dialog["rounds"]) for dialog in dialogs]) - 1

    ours, whole = (
        probabilities(uneven / "a.pt", data, "test"),
        probabilities(uneven / "a.pt", uneven / "data"),
    )
    run("mmdial rank", data, "--path", uneven / "a.pt", "--out", tmp_path / "r.json")

    assert ours == pytest.approx(whole[lasts, : ours.shape[1]], abs=1e-6)
    assert [e["round_id"] for e in json.loads((tmp_path / "r.json").read_text())] == [
        len(d["rounds"]) for d in dialogs
    ]
    assert (
        "Complete and valid"
        in run(
            "mmdial score-ranks", tmp_path / "r.json", "--dialogs", tmp_path / "test/dialogs.json"
        ).out
    )
    assert "no true answers" in refused(
        "fairseq-validate",
        data,
        "--task visdial --valid-subset test --batch-size 2 --path",
        uneven / "a.pt",
    )


def test_generate_prints_each_question_with_its_best_answers_over_shards(uneven):
    command = [
        "fairseq-generate",
        uneven / "data",
        "--task visdial --gen-subset valid --nbest 2 --precision fp32 --path",
        uneven / "a.pt",
    ]
    printed = "".join(run(*command, f"--num-shards 2 --shard-id {shard}").out for shard in (0, 1))

    turns = [turn for dialog in VALID for turn in dialog["rounds"]]
    for number, (turn, expected) in enumerate(
        zip(turns, probabilities(uneven / "a.pt", uneven / "data"), strict=True)
    ):
        assert f"S-{number}\t{turn['question']}?\nT-{number}\t{turn['answer']}\n" in printed
        found = [
            (2 ** float(score), text)
            for score, text in re.findall(rf"^D-{number}\t(.*)\t(.*)$", printed, re.MULTILINE)
        ]
        assert [p for p, _ in found] == pytest.approx(np.sort(expected)[::-1][:2], abs=1e-5)
        assert [p for p, _ in found] == pytest.approx(
            [expected[turn["options"].index(t)] for _, t in found], abs=1e-5
        )


def questions_of(dialog):
    image = {name: dialog[name] for name in ("objects", "relations", "boxes", "captions")}
    history = [(turn["question"], turn["answer"]) for turn in dialog["rounds"]]
    return [
        Question(
            turn["question"].title() + "?", turn["options"], image, dialog["caption"], history[:n]
        )
        for n, turn in enumerate(dialog["rounds"])
    ]


def changed(question, **changes):
    fields = {name: changes.pop(name) for name in Question._fields if name in changes}
    return question._replace(image=question.image | changes, **fields)


def test_questions_in_memory_rank_as_prepared_ones_do(uneven, monkeypatch):
    monkeypatch.setattr(ranking, "ANSWERS_AT_ONCE", 7)
    model = load(uneven / "a.pt", precision="fp32")
    questions = [question for dialog in VALID for question in questions_of(dialog)]

    ranked = model.rank_batch(questions, batch_size=4)

    prepared = probabilities(uneven / "a.pt", uneven / "data")
    for answers, expected in zip(ranked, prepared, strict=True):
        found = [answer.probability for answer in sorted(answers, key=lambda a: a.index)]
        assert found == pytest.approx(expected[expected > 0], abs=1e-5)
    for change, message in (
        ({"relations": None}, "needs the image's relations"),
        ({"objects": np.ones((3, 7))}, r"shape \(3, 7\). The model takes \(3, 6\)"),
        ({"relations": np.ones((2, 2, 5))}, r"takes \(3, 3, 5\)"),
        ({"objects": np.full((3, 6), np.nan)}, "NaN"),
        ({"options": []}, "one or more options"),
    ):
        with pytest.raises(InputError, match=message):
            model.rank_batch([changed(questions[0], **change)])


def test_a_failed_ranking_leaves_the_earlier_submission(uneven, tmp_path):
    models, task = load_checkpoint(uneven / "a.pt", data=uneven / "data")
    task.load_dataset("valid")
    dataset = task.dataset("valid")
    earlier = '[\n{"image_id": 1, "round_id": 1, "ranks": [1]}\n]\n'
    (tmp_path / "r.json").write_text(earlier)

    def diverging():
        for each in task.ranker(models, dataset).over(dataset, 1):
            yield each
            models[0].embed.trained.weight.data.fill_(torch.nan)

    with pytest.raises(InputError, match="NaN"):
        write_submission(tmp_path / "r.json", dataset.corpus.dialogs, diverging())
    assert [path.read_text() for path in tmp_path.iterdir()] == [earlier]


def test_data_of_another_vocabulary_or_damaged_is_refused(uneven, tmp_path):
    other = prepare(tmp_path, make_dialogs(seed=5))
    flags = ["--split train --path", uneven / "a.pt", "--out", tmp_path / "r.json"]
    assert "different vocabularies" in refused("mmdial rank", other, *flags)
    damaged = shutil.copytree(uneven / "data", tmp_path / "damaged")
    (damaged / "train.dialogs/options.npy").write_bytes(b"")
    assert "options.npy is missing or damaged" in refused("mmdial rank", damaged, *flags)


@pytest.mark.parametrize("swapped", ["objects", "relations", "captions", "history"])
def test_grounding_equals_ranking_a_split_whose_input_was_swapped_in_the_files(tmp_path, swapped):
    """With two dialogs, each gets the other's input. They have 3 and 4 regions."""
    pair = make_dialogs(2, seed=3)
    pair[0]["rounds"] = make_dialogs(seed=4)[1]["rounds"]
    for turn in (turn for dialog in pair for turn in dialog["rounds"]):
        turn["options"] = list(
            dict.fromkeys(turn["options"] + [f"{a} {b}" for a in WORDS for b in WORDS])
        )
    task, model = build(prepare(tmp_path, pair, dense=None))
    questions = []
    for own, other in (pair, pair[::-1]):
        fit = np.arange(len(own["objects"])) % len(other["objects"])
        for question, others in zip(questions_of(own), questions_of(other), strict=True):
            change = {
                "objects": {"objects": other["objects"][fit]},
                "relations": {"relations": other["relations"][fit][:, fit]},
                "captions": {"caption": other["caption"], "captions": other["captions"]},
                "history": {"history": others.history},
            }
            questions.append(changed(question, **change[swapped]))
    truth = [turn["options"].index(turn["answer"]) for dialog in pair for turn in dialog["rounds"]]
    ranked = Answerer([model], task, Extractors(), {}).rank_batch(questions)
    ranks = [1 + [a.index for a in each].index(t) for each, t in zip(ranked, truth, strict=True)]

    own, falls = visdial_grounding([model], task, "train", batch_size=2)

    assert own.value - falls[swapped].value == pytest.approx(np.mean(1 / np.array(ranks)))
    assert falls[swapped].value != 0
