"""A corpus in which only the speakers tell what comes next."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mmdial_fairseq
from mmdial_fairseq.hub import Turn
from mmdial_fairseq.modules.transformer.speakers import Speakers
from tests.commands import refused, run
from tests.openvidial.helpers import DECODER, GENERATE, TRAIN, field, read_nbest, weights, write_raw

SAYINGS = {"Ross": "We were on a break.", "Joey": "How you doin?", "Smith, Jr.": "Quite so."}
NV = f"{TRAIN} {DECODER} --arch no_visual --dropout 0"
AGAIN, OTHER = "And one more thing.", "Who are you?"


def corpus(folder, sayings=SAYINGS, episodes=240):
    """The known have their sayings. Someone else goes on, or answers another."""
    random = np.random.default_rng(0)
    for split, count in {"train": episodes, "valid": 30}.items():
        lines, names = [], []
        for number in range(count):
            opener = f"{split} extra {number}"
            replier = random.choice([*sayings, opener, f"{split} other {number}"])
            lines += ["Hello.", sayings.get(replier, AGAIN if replier == opener else OTHER)]
            names += [opener, replier.upper() if number % 3 == 2 else replier]
        write_raw(folder / "raw", lines, np.arange(2 * count).reshape(-1, 2).tolist(), split)
        (folder / f"raw/{split}.speakers.txt").write_text("\r\n".join(names), "utf-8-sig")
    return folder / "raw", folder / "data"


@pytest.fixture(scope="module")
def friends(once):
    def build(folder):
        run("mmdial prepare openvidial", *corpus(folder))
        for name, flags in {"with": "", "without": "--ignore-speakers"}.items():
            ending = "--max-update 200 --validate-interval 99 --save-interval 99 --save-dir"
            done = run("fairseq-train", folder / "data", NV, flags, ending, folder / name)
            (folder / f"{name}.bits").write_text(str(done.last("valid_bits_per_reply")))

    return once("speakers", build)


def generate(friends, *flags, model="with"):
    path = friends / model / "checkpoint_last.pt"
    return (
        "fairseq-generate",
        friends / "data",
        GENERATE,
        "--gen-subset valid --path",
        path,
        *flags,
    )


def test_speakers_decide_the_reply_even_with_names_that_training_never_had(friends):
    printed = run(*generate(friends)).out
    assert (
        field(printed, "D") == field(printed, "T") and len(set(field(printed, "T").values())) == 5
    )
    told, untold = (float((friends / f"{name}.bits").read_text()) for name in ("with", "without"))
    assert told < 1 and untold > 2
    assert "led by" in run("mmdial check", friends / "data").out


def test_the_api_and_chat_reply_as_the_one_asked_for(friends):
    path = friends / "with/checkpoint_last.pt"
    model, heard = mmdial_fairseq.load(path), [Turn("Hello.", speaker="Gunther")]
    assert sorted(model.speakers) == sorted(SAYINGS)
    for name, saying in {
        **SAYINGS,
        "joey": SAYINGS["Joey"],
        "Gunther": AGAIN,
        "Ugly": OTHER,
    }.items():
        assert model.reply(heard, speaker=name).text == saying
    assert (
        model.score(heard, AGAIN, speaker="Gunther")
        > model.score(heard, AGAIN, speaker="Ross") + 0.3
    )
    typed = "Hello.\n/reset\n/as Ross\nHello.\n/as Ros\n"
    first, second, remark = run(
        "mmdial chat", path, "--reply-as Joey", stdin=typed
    ).out.splitlines()
    assert (first, second) == ("Joey> How you doin?", "Ross> We were on a break.")
    assert "has not learnt how Ros speaks" in remark


@pytest.mark.parametrize("model", ["with", "without"])
@pytest.mark.parametrize("names", [["Ross", "joey"], ["Smith, Jr."]])
def test_reply_as_limits_generation(friends, names, model):
    printed = run(*generate(friends, f"--reply-as '{','.join(names)}'", model=model)).out
    assert set(field(printed, "T").values()) == {SAYINGS[name.title()] for name in names}


def test_reply_as_limits_training_and_is_remembered(friends, tmp_path):
    flags = "--reply-as Joey --max-epoch 1 --log-interval 1 --save-dir"
    trained = run("fairseq-train", friends / "data", NV, flags, tmp_path)
    said = (friends / "raw/train.origin.txt").read_text().count(SAYINGS["Joey"])
    assert sum(float(row["bsz"]) for row in trained.records("update")) == said
    assert set(field(run(*generate(friends, model=tmp_path)).out, "T").values()) == {
        SAYINGS["Joey"]
    }
    assert len(field(run(*generate(friends, "--reply-as ''", model=tmp_path)).out, "T")) == 30
    assert run(
        "mmdial chat", tmp_path / "checkpoint_last.pt", "--beam 1", stdin="Hi\n"
    ).out.startswith("Joey>")


def test_slips_are_named(friends, small, tmp_path):
    assert "is called Jeoy" in refused(*generate(friends, "--reply-as Ross,Jeoy"))
    assert "has no speakers" in refused(
        "fairseq-train", small / "data", NV, "--reply-as Ross --save-dir", tmp_path
    )
    raw, data = corpus(tmp_path)
    (raw / "valid.speakers.txt").write_text("Ross\n")
    assert "has 1 lines, but valid.origin.txt has 60" in refused(
        "mmdial prepare openvidial", raw, data
    )


@pytest.mark.parametrize("start", ["with", "without"])
def test_fine_tuning_takes_the_new_corpus_names_and_keeps_the_shared(friends, tmp_path, start):
    before = friends / start / "checkpoint_last.pt"
    raw, data = corpus(tmp_path, {"Emily": "Quite so.", "Joey": "How you doin?"}, 60)
    run("mmdial prepare openvidial", raw, data, "--tokenizer-from", before)
    flags = "--lr 0 --max-update 1"
    run("fairseq-train", data, NV, flags, "--finetune-from-model", before, "--save-dir", tmp_path)
    old, new = mmdial_fairseq.load(before), mmdial_fairseq.load(tmp_path / "checkpoint_last.pt")
    assert sorted(new.speakers) == ["Emily", "Joey"]
    for name in ("Joey", "Emily"):
        asked = [Turn("Hello.", speaker="Gunther")], "Quite so."
        assert new.score(*asked, speaker=name) == pytest.approx(
            old.score(*asked, speaker=name), abs=1e-5
        )


def test_a_checkpoint_without_speakers_is_as_if_data_had_none(friends, tmp_path):
    assert not any("speakers" in key for key in weights(friends / "without/checkpoint_last.pt"))
    raw, data = corpus(tmp_path)
    for path in raw.glob("*.speakers.txt"):
        path.unlink()
    run("mmdial prepare openvidial", raw, data)
    command = generate(friends, model="without")
    assert field(run(*command).out, "P") == field(run(command[0], data, *command[2:]).out, "P")
    assert len(field(run(command[0], data, *generate(friends)[2:]).out, "D")) == 30


def test_the_backward_term_is_told_the_speakers_as_in_training(friends, tmp_path):
    flags = "--arch backward_text --max-update 30 --save-dir"
    run("fairseq-train", friends / "data", NV, flags, tmp_path)
    backward = tmp_path / "checkpoint_last.pt"
    run(
        *generate(
            friends, "--mi-weights 1,0 --backward-model", backward, "--nbest-out", tmp_path / "n"
        )
    )
    scored = field(run(*generate(friends, "--score-reference", model=tmp_path)).out, "P")
    for index, row in read_nbest(tmp_path / "n").items():
        bits = np.mean(json.loads(f"[{scored[index].replace(' ', ',')}]"))
        assert row["hypotheses"][0]["backward"] == pytest.approx(bits * np.log(2), abs=2e-4)


@given(st.lists(st.integers(0, 12), min_size=1, max_size=14))
def test_roles_are_numbered_as_speakers_appear(keys):
    speakers = Speakers([], 1).eval()
    speakers.roles.weight.data = torch.arange(1.0, 9)[:, None]
    order = list(dict.fromkeys(keys))
    expected = [key and 1 + min(order.index(key), 7) for key in keys]
    assert speakers(torch.tensor([keys])).flatten().tolist() == expected
