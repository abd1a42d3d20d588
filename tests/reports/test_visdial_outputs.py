"""What a generator wrote on `--task visdial`, in `score`, `report` and `human export`."""

import json

import pytest
from PIL import Image

from tests.commands import refused, run
from tests.openvidial.helpers import GENERATE, TRAIN, arch_flags
from tests.reports.scenes import FRAMES, OUTSIDE
from tests.visdial.uneven import make_dialogs, prepare

DIALOGS = make_dialogs(6)
ROUNDS = [(n, d, r) for n, d in enumerate(DIALOGS) for r in range(len(d["rounds"]))]
WITHOUT_IMAGE = 2


@pytest.fixture(scope="module")
def folder(once):
    def build(folder):
        withheld = make_dialogs(3, seed=1)
        for dialog in withheld:
            for turn in dialog["rounds"]:
                turn.pop("relevance", None)
            for turn in dialog["rounds"][:-1]:
                turn["options"] = None
            dialog["rounds"][-1]["answer"] = None
        for split, dialogs in (("train", DIALOGS), ("valid", DIALOGS), ("test", withheld)):
            data = prepare(folder, dialogs, split)
        flags = (arch_flags("fine_visual"), "--task visdial --max-epoch 1 --save-dir", folder)
        run("fairseq-train", data, TRAIN.replace("--task openvidial", ""), *flags)
        for split in ("valid", "test"):
            flags = ("--beam 2 --gen-subset", split, "--nbest-out", folder / f"{split}.jsonl")
            model = ("--path", folder / "checkpoint_last.pt")
            result = run(
                "fairseq-generate", data, GENERATE.replace("openvidial", "visdial"), *flags, *model
            )
            (folder / f"{split}.out").write_text(result.out)
        (folder / "images").mkdir()
        for n, dialog in enumerate(DIALOGS):
            if n != WITHOUT_IMAGE:
                name = f"images/VisualDialog_val2018_{dialog['image_id']:012}.png"
                Image.new("RGB", (32, 18), (16 * n,) * 3).save(folder / name)

    return once("visdial-outputs", build)


@pytest.mark.parametrize("suffix", ["out", "jsonl"])
def test_score_resamples_dialogs_and_refuses_withheld_answers(folder, suffix):
    table = run("mmdial score --intervals", folder / f"valid.{suffix}").out
    assert f"over {len(DIALOGS)} dialogs" in " ".join(table.split())
    assert "withheld for 3 of its 3" in refused("mmdial score", folder / f"test.{suffix}")


def test_tune_refuses_withheld_answers(folder):
    assert "withheld" in refused("mmdial tune", folder / "test.jsonl")


@pytest.mark.parametrize("command", ["report", "human export"])
def test_a_card_has_its_dialogs_picture_and_caption(folder, tmp_path, open_page, command):
    flags = ("--turns 3 --samples 99 --images", folder / "images", "--out", tmp_path / "p.html")
    result = run("mmdial", command, folder / "valid.out", folder / "valid.jsonl", *flags)

    page = open_page(tmp_path / "p.html", phone=True)

    cards = page.locator("section").all()
    if command == "report":
        ids = [int(card.get_attribute("id").removeprefix("reply-")) for card in cards]
        assert sorted(ids) == list(range(len(ROUNDS)))
    else:
        ids = [item["id"] for item in json.loads((tmp_path / "p.key.json").read_text())["items"]]
        assert not any(id - 1 in ids and ROUNDS[id][2] for id in ids)
    for id, card in zip(ids, cards, strict=True):
        n, dialog, number = ROUNDS[id]
        said = [text for t in dialog["rounds"] for text in (f"{t['question']}?", t["answer"])]
        texts = [text.split("\n")[-1] for text in card.locator("figcaption").all_inner_texts()]
        assert texts[:-1] == [dialog["caption"], *said[: 2 * number + 1][-3:]]
        assert card.evaluate(FRAMES) == [None if n == WITHOUT_IMAGE else n] + [None] * len(
            texts[1:]
        )
    assert "no image for 1 of the 6 dialogs" in result.err
    assert page.evaluate(OUTSIDE) == []


def test_pages_need_no_true_answers(folder, tmp_path, open_page):
    outputs = (folder / "test.out", folder / "test.jsonl")
    run("mmdial report", *outputs, "--out", tmp_path / "report.html")
    exported = run("mmdial human export", *outputs, "--out", tmp_path / "study.html")

    truths = open_page(tmp_path / "report.html").locator(".replies tr:last-child td:last-child")
    assert truths.all_inner_texts() == ["(withheld)"] * 3
    assert "3 contexts" in exported.out


def test_the_wrong_source_of_pictures_is_refused(folder, tmp_path):
    command = ("mmdial report --out", tmp_path / "report.html")
    Image.new("RGB", (4, 4)).save(tmp_path / "5.png")
    assert "--nbest-out" in refused(*command, folder / "valid.out", "--images", folder / "images")
    assert "Give --images" in refused(*command, folder / "valid.out", "--raw", folder)
    assert "no image of these" in refused(*command, folder / "valid.jsonl", "--images", tmp_path)
