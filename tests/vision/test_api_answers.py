"""From images to a DualVD with relations and captions, and back to images through the API."""

import shutil

import numpy as np
import pytest
import torch

import mmdial_fairseq
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.hub import Question
from mmdial_fairseq.hub.chat import Chat, read_answers
from tests.commands import refused, run
from tests.vision.corpora import ANSWERS, QUESTIONS, dialog, write_dialogs
from tests.vision.tutorial import blocks, inside


@pytest.fixture(scope="session")
def trained(once, mmdial, models, scene_graphs):
    def build(folder):
        dialogs, regions, data = folder / "dialogs.json", folder / "regions.h5", folder / "data"
        write_dialogs(dialogs)
        shutil.copy(scene_graphs / "checkpoint_last.pt", folder / "relations.pt")
        shutil.copy(scene_graphs / "images" / "1.png", folder / "photo.jpg")
        flags = ["--captions --max-objects 7 --precision fp32 --relations", folder / "relations.pt"]
        mmdial(
            "extract",
            scene_graphs / "images",
            "--out",
            regions,
            "--detector",
            models / "detector",
            *flags,
        )
        inputs = ["--features", regions, "--captions", folder / "regions.captions.json"]
        mmdial("prepare visdial", dialogs, data, "--split train --min-count 1", *inputs)
        run(
            "fairseq-train",
            data,
            "--task visdial --arch dualvd --criterion dualvd_ranking --hidden-dim 8 --embed-dim 4 "
            "--optimizer adam --lr 0.01 --batch-size 3 --max-epoch 2 --valid-subset train "
            "--precision fp32 --num-workers 0 --save-dir",
            folder / "dualvd",
        )
        generated = run(
            "fairseq-generate",
            data,
            "--task visdial --gen-subset train --nbest 5 --precision fp32 --batch-size 4 --path",
            folder / "dualvd" / "checkpoint_best.pt",
        )
        (folder / "generated.out").write_text(generated.out)
        shutil.rmtree(data)
        regions.unlink()

    return once("vision-dualvd", build)


@pytest.fixture(scope="module")
def model(trained):
    return mmdial_fairseq.load(trained / "dualvd" / "checkpoint_best.pt", precision="fp32")


def test_answers_from_images_are_those_of_fairseq_generate(trained, model, scene_graphs):
    assert {"objects", "relations", "captions"} <= set(model.models[0].needs)
    printed = {}
    for line in (trained / "generated.out").read_text().splitlines():
        if line.startswith("D-"):
            number, score, text = line[2:].split("\t")
            printed.setdefault(int(number), []).append((text, 2 ** float(score)))
    questions = []
    for image_id in range(1, 7):
        said = [
            (QUESTIONS[r["question"]], ANSWERS[r["answer"]]) for r in dialog(image_id)["dialog"]
        ]
        image = scene_graphs / "images" / f"{image_id}.png"
        questions += [
            Question(QUESTIONS[i], ANSWERS, image, "three squares", said[:i]) for i in range(3)
        ]
    ranked = model.rank_batch(questions, batch_size=7)
    assert len(ranked) == len(printed) == 18
    for number, answers in enumerate(ranked):
        texts, probabilities = zip(*printed[number], strict=True)
        assert (
            [ANSWERS[answer.index] for answer in answers]
            == [a.text for a in answers]
            == list(texts)
        )
        np.testing.assert_allclose([a.probability for a in answers], probabilities, atol=1e-5)
    assert ranked[0][0].probability != ranked[3][0].probability  # only their images differ


def test_a_moved_relation_encoder_is_accepted_and_another_is_not(trained, model, tmp_path):
    question = ("is it red", ANSWERS, trained / "photo.jpg")

    def rank(encoder):
        path = trained / "dualvd" / "checkpoint_best.pt"
        return mmdial_fairseq.load(path, precision="fp32", relation_encoder=encoder).rank(*question)

    assert rank(shutil.copy(trained / "relations.pt", tmp_path)) == model.rank(*question)
    state = torch.load(trained / "relations.pt")
    state["model"]["visual.relation.bias"] += 1
    torch.save(state, tmp_path / "other.pt")
    with pytest.raises(InputError, match="not the relation encoder that made"):
        rank(tmp_path / "other.pt")


def test_chat_chooses_among_the_answers_given(trained, model):
    answers, photo = read_answers(trained / "dialogs.json"), trained / "photo.jpg"
    assert answers == ["a square", "three", "no", "yes"]
    chat = Chat(model, answers)
    for line in (f"/image {photo}", "/caption three squares", "is it red?"):
        first = chat.hear(line).removeprefix("bot> ")
    best, *_ = model.rank("how many", answers, photo, "three squares", [("is it red", first)])
    assert chat.hear("how many") == f"bot> {best.text}"
    assert chat.hear("/why").startswith(f"  probability {best.probability:.3f}")
    assert "--answers" in refused("mmdial chat", trained / "dualvd" / "checkpoint_best.pt")


def test_a_reply_cannot_command_the_terminal(trained, model):
    chat = Chat(model, ["\x1b[2J[bold]yes"], image=(trained / "photo.jpg").read_bytes())
    assert chat.hear("is it red") == "bot>  [2J[bold]yes"


def test_the_manual_s_example_runs(trained):
    names = {}
    with inside(trained):
        exec(blocks("python-api.md", "python")[1], names)
    assert sum(answer.probability for answer in names["answers"]) == pytest.approx(1)


def test_an_exported_dualvd_carries_its_relation_encoder(trained, model, tmp_path):
    run("mmdial export", tmp_path / "a", "--path", trained / "dualvd/checkpoint_best.pt")
    folder = (tmp_path / "a").rename(tmp_path / "moved")
    assert str(trained / "relations.pt") not in (folder / "model.json").read_text()
    asked = "is it red", ANSWERS, trained / "photo.jpg"
    assert mmdial_fairseq.load(folder, precision="fp32").rank(*asked) == model.rank(*asked)
