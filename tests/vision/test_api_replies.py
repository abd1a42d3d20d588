import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import mmdial_fairseq
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.features.extractors import RegionExtractor
from mmdial_fairseq.hub import Conversation, Hypothesis, Turn
from mmdial_fairseq.hub.chat import Chat
from tests.commands import refused
from tests.vision.corpora import contents
from tests.vision.tutorial import blocks, inside


def load(tutorial, **options):
    return mmdial_fairseq.load(
        tutorial / "generator" / "checkpoint_best.pt",
        backward_model=tutorial / "backward" / "checkpoint_best.pt",
        discriminator=[tutorial / "discriminator" / "checkpoint_best.pt"],
        **{"precision": "fp32", "max_len_b": 12, **options},
    )


@pytest.fixture(scope="module")
def model(tutorial):
    return load(tutorial)


def assert_same_lists(found, expected, tolerance):
    assert [hypothesis.text for hypothesis in found] == [each["text"] for each in expected]
    for hypothesis, each in zip(found, expected, strict=True):
        assert hypothesis.terms == pytest.approx(Hypothesis(**each).terms, abs=tolerance)
        assert hypothesis.score == pytest.approx(each["score"], abs=tolerance)


def test_the_tutorial_ends_in_a_reply_with_its_scores(tutorial):
    reply, *rivals = (tutorial / "chat.out").read_text().splitlines()
    assert reply.startswith("bot>")
    assert len(rivals) == 5
    assert re.match(r" +score -\S+ +forward -\S+ +backward -\S+ +visual -\S+", rivals[0])
    assert rivals[0].endswith(reply.removeprefix("bot> "))


@pytest.mark.parametrize("given", ["paths", "features"])
def test_replies_are_those_of_fairseq_generate(tutorial, model, given):
    raw = tutorial / "raw"
    lines = (raw / "valid.origin.txt").read_text().splitlines()
    stored = {
        kind: contents(raw / f"valid.{kind}.h5")["features"] for kind in ("features", "objects")
    }

    def image(turn):
        if given == "paths":
            return raw / "valid_images" / f"{turn}.jpg"
        return {kind: rows[turn] for kind, rows in stored.items()}

    rows = [json.loads(line) for line in (tutorial / "valid.jsonl").read_text().splitlines()]
    assert len(rows) == 7
    # The whole episode so far is given: cutting it to five turns is the model's business.
    conversations = [
        Conversation(
            [Turn(lines[turn], image(turn)) for turn in range(row["turn"])], image(row["turn"])
        )
        for row in rows
    ]
    batched = model.reply_batch(conversations, batch_size=4)
    for row, conversation, reply in zip(rows, conversations, batched, strict=True):
        assert_same_lists(reply.hypotheses, row["hypotheses"], 1e-3)
        assert_same_lists(model.reply(*conversation).hypotheses, row["hypotheses"], 1e-3)


def test_each_kind_of_image_is_seen_and_extracted_once(tutorial, monkeypatch):
    calls, extract = [], RegionExtractor.__call__
    monkeypatch.setattr(
        RegionExtractor,
        "__call__",
        lambda self, inputs: calls.extend(inputs) or extract(self, inputs),
    )
    model, path = load(tutorial), tutorial / "photo.jpg"
    seen = model.reply([("Hello", path)], str(path))
    assert model.reply([("Hello", path.read_bytes())], path) == seen
    assert len(calls) == 1
    opened = model.reply([("Hello", Image.open(path))], Image.open(path))
    assert opened.hypotheses[0].forward == pytest.approx(seen.hypotheses[0].forward, abs=1e-3)
    for other in (model.reply(["Hello"], path), model.reply([("Hello", path)])):
        assert abs(other.hypotheses[0].forward - seen.hypotheses[0].forward) > 1e-5


def test_search_flags_reach_the_generator_and_others_are_refused(tutorial):
    reply = load(tutorial, beam=3, mi_weights=(1, 0, 0)).reply("Hello")
    assert [h.score for h in reply.hypotheses] == [h.forward for h in reply.hypotheses]
    assert len(reply.hypotheses) == 3
    with pytest.raises(InputError, match="takes no beams"):
        load(tutorial, beams=3)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ("gone.jpg", "gone.jpg: No such file"),
        (b"text", "not an image"),
        (np.zeros(64), "features in a dict"),
        ({"features": np.ones(64)}, r"needs \['objects'\]"),
        ({"features": np.ones(64), "objects": np.ones((2, 5))}, r"\(2, 5\), not \(regions, 64\)"),
        ({"features": np.full(64, np.nan), "objects": np.ones((2, 64))}, "NaN"),
    ],
)
def test_a_bad_image_is_explained(model, image, message):
    with pytest.raises(InputError, match=message):
        model.reply(["Hello"], image)


def test_a_conversation_may_be_empty_and_a_turn_may_not_be_endless(tutorial, model):
    opening = model.reply([], tutorial / "photo.jpg")
    assert np.isfinite([hypothesis.score for hypothesis in opening.hypotheses]).all()
    with pytest.raises(InputError, match="the limit is 1,000"):
        model.reply(["red " * 2000])


def test_a_model_trained_on_other_people_s_features_asks_for_them(tutorial):
    model = load(tutorial)
    model.models[0].metadata = replace(model.models[0].metadata, extractors={"objects": {}})
    with pytest.raises(InputError, match="take a dict"):
        model.reply(["Hello"], tutorial / "photo.jpg")


def test_a_chat_is_the_api_given_all_that_was_said(tutorial, model):
    chat, photo = Chat(model), tutorial / "photo.jpg"
    first = model.reply(["Hello"])
    assert chat.hear("Hello") == f"bot> {first.text}"
    chat.hear(f"/image '{photo}'")
    chat.hear("Look")
    second = model.reply(["Hello", first.text, ("Look", photo)], photo)
    assert f"forward {second.hypotheses[0].forward:.3f}" in chat.hear("/why")
    for command in ("/reset", "/image", "Hello"):
        chat.hear(command)
    assert f"score {first.hypotheses[0].score:.3f}" in chat.hear("/why")
    assert "/quit" in chat.hear("/help")


def test_chat_refuses_a_checkpoint_that_cannot_speak(tutorial):
    checkpoint = tutorial / "discriminator" / "checkpoint_best.pt"
    assert "cannot generate" in refused("mmdial chat", checkpoint)


def test_the_manual_s_example_runs(tutorial):
    names = {}
    with inside(tutorial):
        exec(blocks("python-api.md", "python")[0], names)
    assert [len(reply.hypotheses) for reply in names["replies"]] == [5, 5]
