"""The page of `mmdial explain`, in a browser."""

import json

import h5py
import pytest
from PIL import Image

from mmdial_fairseq.prepare.visdial.sources import Request
from mmdial_fairseq.prepare.visdial.split import prepare_split
from mmdial_fairseq.reports.explain import write_explanation
from tests.commands import refused, run
from tests.reports.scenes import OUTSIDE
from tests.visdial import conftest
from tests.visdial.uneven import make_dialogs, write_files

HTML = '<img src=x onerror="alert(1)"></style><script>alert(2)</script>'
uneven = conftest.uneven


@pytest.fixture
def explained(uneven, tmp_path, open_page):
    def explained(dialogs, checkpoint, *flags, **changes):
        files, data = write_files(tmp_path / "valid", dialogs, **changes), tmp_path / "data"
        with h5py.File(tmp_path / "valid/regions.h5", "a") as file:
            file["labels"] = [[HTML.encode()] * 5] * len(dialogs)
        prepare_split(Request(**files, data=data, split="valid", tokenizer_from=uneven / "data"))
        page = tmp_path / "page.html"
        printed = run(
            "mmdial explain", data, "--json --path", uneven / checkpoint, "--out", page, *flags
        )
        return json.loads(printed.out), open_page(page)

    return explained


def test_the_page_shows_the_json_and_text_stays_text(explained, tmp_path):
    dialogs = make_dialogs()
    dialogs[0].update(caption=HTML, captions=[HTML])
    dialogs[0]["rounds"][0] = {"question": HTML, "answer": HTML, "options": ["yes", HTML]}
    Image.new("RGB", (200, 160)).save(tmp_path / "VisualDialog_val2018_000000001000.JPG", "JPEG")

    (first, without_regions), page = explained(
        dialogs, "a.pt", "--image-id 1000 --image-id 979 --images", tmp_path
    )

    turn, shown = first["rounds"][0], page.locator(".round").first
    assert (
        page.locator(".round").count() == 5 and page.locator("main img, main script").count() == 0
    )
    for selector in (".question", ".regions .subject", ".captions li >> nth=1", ".answers .true"):
        assert HTML in shown.locator(selector).inner_text()
    assert f"visual {turn['gate']['visual']:.0%}" in shown.locator(".shares").inner_text()
    assert sum(caption["weight"] for caption in turn["captions"]) == pytest.approx(1, abs=0.01)
    assert "data:image/jpeg" in shown.locator(".picture").evaluate(
        "e => getComputedStyle(e).backgroundImage"
    )
    picture = shown.locator(".picture").bounding_box()
    for kind, region in zip(
        ("subject", "first", "second"), (turn["object"], *turn["related"]), strict=True
    ):
        drawn, scale = shown.locator(f".box.{kind}").bounding_box(), 200 / picture["width"]
        left, top = drawn["x"] - picture["x"], drawn["y"] - picture["y"]
        corners = [
            scale * value for value in (left, top, left + drawn["width"], top + drawn["height"])
        ]
        assert corners == pytest.approx(dialogs[0]["boxes"][region["region"]].tolist(), abs=1)
    assert without_regions["rounds"][0]["object"] is None


@pytest.mark.parametrize(
    ("checkpoint", "datasets", "parts"),
    [
        ("a.pt", ["relations", "boxes"], {"box", "regions", "captions", "shares", "answers"}),
        ("a.pt", ["relations"], {"regions", "captions", "shares", "answers"}),
        ("b.pt", [], {"answers"}),
    ],
)
def test_without_images_or_boxes_it_shows_the_rest(explained, checkpoint, datasets, parts):
    _, page = explained(make_dialogs(), checkpoint, "--dialogs 1", datasets=datasets)
    every = ("box", "regions", "captions", "shares", "answers")
    assert {part for part in every if page.locator(f".{part}").count()} == parts


def test_a_region_is_boxed_by_its_weight(explained, tmp_path, open_page):
    (dialog,), _ = explained(make_dialogs(), "a.pt", "--dialogs 1")
    turn = dialog["rounds"][0]
    for region, weight in zip((turn["object"], *turn["related"]), (0.9, 0.05, 0.004), strict=True):
        region["weight"] = weight
    write_explanation(tmp_path / "weighted.html", [dialog], None, "")

    shown = open_page(tmp_path / "weighted.html").locator(".round").first

    thick, thin = shown.locator(".box").evaluate_all("boxes => boxes.map(box => box.clientTop)")
    assert thick > thin > 0
    assert shown.locator(".regions .second .number").inner_text() == "0%"


def test_a_test_dialog_shows_its_history_and_no_verdict(explained):
    dialogs = make_dialogs(1)
    *history, last = dialogs[0]["rounds"]
    history[0]["answer"] = HTML
    for turn in history:
        turn["options"] = None
    del last["relevance"]
    last["answer"] = None

    _, page = explained(dialogs, "a.pt")

    assert page.locator(".history .text").all_inner_texts() == [
        f"{turn['question']}? {turn['answer']}" for turn in history
    ]
    assert page.locator(".round").count() == 1 and page.locator(".verdict").count() == 0


def test_rounds_are_marked_and_dialogs_linked_on_a_phone(explained):
    dialogs = make_dialogs()
    records, page = explained(dialogs, "a.pt", "--dialogs 7")
    page.set_viewport_size({"width": 360, "height": 640})

    verdicts = [
        [
            "right" if shown["answers"][0]["text"] == turn["answer"] else "wrong"
            for shown, turn in zip(record["rounds"], dialog["rounds"], strict=True)
        ]
        for record, dialog in zip(records, dialogs, strict=True)
    ]
    every = [verdict for own in verdicts for verdict in own]
    assert page.locator(".verdict").all_inner_texts() == every and len(set(every)) == 2
    assert page.locator("#dialogs .tag").all_inner_texts() == [
        f"{own.count('right')} of {len(own)} right" for own in verdicts
    ]
    for link, image in [("#dialogs >> text=image 979", 979), (":target >> text=Next", 972)]:
        page.click(link)
        assert page.inner_text(":target h2 .tag") == f"image {image}"
    assert page.evaluate(OUTSIDE) == [] and page.locator(".history").count() == 0


def test_an_image_that_the_split_lacks_is_named(uneven):
    assert "no dialog about image 5" in refused(
        "mmdial explain", uneven / "data", "--json --image-id 5 --path", uneven / "a.pt"
    )
