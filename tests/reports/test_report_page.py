import pytest

from tests.commands import refused, run
from tests.evaluation.outputs import records, saying, write_generated, write_nbest
from tests.reports.scenes import FRAMES, HOSTILE_EPISODES, HTML, OUTSIDE, line_of, write_raw


def reranked(id, _):
    """MI lifts the last of seven hypotheses in reply 1, and changes nothing else."""
    beam = [(f"beam {n} {HTML}", -1 - n / 10, -5.0, [-2.0, -3 + n / 4]) for n in range(7)]
    return [beam.pop(), *beam] if id == 1 else beam


@pytest.fixture
def systems(tmp_path):
    return [
        write_generated(tmp_path / "<b>NV.out", saying(lambda *_: HTML, HOSTILE_EPISODES)),
        write_nbest(tmp_path / "MI.jsonl", records(HOSTILE_EPISODES, reranked)),
    ]


def test_each_turn_is_shown_as_text_under_its_own_frame(tmp_path, systems, open_page):
    raw, out = write_raw(tmp_path / "räw data"), tmp_path / "report.html"
    run("mmdial report", *systems, "--turns 2 --raw", raw, "--out", out)

    page = open_page(out)

    for row in records(HOSTILE_EPISODES):
        card = page.locator(f"#reply-{row['id']}")
        turns = [*row["context_turns"][-2:], row["turn"]]
        assert card.evaluate(FRAMES) == list(map(line_of, turns))
        captions = [text.split("\n")[-1] for text in card.locator("figcaption").all_inner_texts()]
        assert captions == [*row["context"][-2:], row["reference"]]
    assert card.locator(".replies td").all_inner_texts()[:2] == ["<b>NV", HTML]


def test_the_list_shows_where_mi_changed_the_choice(tmp_path, systems, open_page):
    run("mmdial report", *systems, "--changed --out", tmp_path / "report.html")

    page = open_page(tmp_path / "report.html")

    assert page.locator(".card").get_attribute("id") == "reply-1"
    assert "MI changed 1 of all replies" in page.locator("header").inner_text()
    assert page.locator(".rank").all_inner_texts() == ["1", "2", "3", "4", "5", "7"]
    _, text, *scores = page.locator(".chosen td").all_inner_texts()
    assert (text, scores) == (
        f"beam 6 {HTML} MI's choice",
        ["-1.60", "-5.00", "-2.00", "-1.50", "-1.00"],
    )


def test_weights_are_shown_and_rounding_hides_no_winner(tmp_path, systems, open_page):
    row = records()[0] | {"weights": [0.625, 0.25, 0, -0.125]}
    row["hypotheses"] = [
        {"text": t, "forward": f, "backward": b, "visual": None, "own": {"length": n}}
        | {"score": 0.625 * f + 0.25 * b - 0.125 * n}
        for t, f, b, n in [("a", -1.002, -1.4986, 1), ("a b", -1.001, -1.002, 2)]
    ]
    run("mmdial report", write_nbest(tmp_path / "n", [row]), "--out", tmp_path / "new.html")
    run("mmdial report", *systems, "--out", tmp_path / "old.html")

    page = open_page(tmp_path / "new.html")

    assert page.locator(".weights .number").all_inner_texts()[:3] == [
        f"× {weight}" for weight in (0.625, 0.25, -0.125)
    ]
    assert page.locator(".best").all_inner_texts() == ["-1.001", "-1.00", "1.00", "-1.1259"]
    assert page.locator(".nbest td:last-child").all_inner_texts()[1:] == ["-1.1261", "-1.1259"]
    assert open_page(tmp_path / "old.html").locator(".weights").count() == 0


def test_where_systems_differ_can_be_sampled_filtered_and_seen(tmp_path, open_page):
    a = write_generated(tmp_path / "a", saying(lambda *_: "It is red."))
    b = write_generated(
        tmp_path / "b", saying(lambda id, _: f"It is {'blue' if id == 4 else 'red'}.")
    )
    run("mmdial report", a, b, "--out", tmp_path / "all.html")
    run("mmdial report", a, b, "--differ --out", tmp_path / "few.html")

    page = open_page(tmp_path / "all.html")

    assert "differ on 1 of all" in page.inner_text("header")
    assert page.locator("main mark").all_inner_texts() == ["blue"]
    assert page.locator(".card:visible").count() == 6
    page.check("#only-differing")
    for shown in (page, open_page(tmp_path / "few.html")):
        assert shown.locator(".card:visible").get_attribute("id") == "reply-4"
    assert "agree on every reply" in refused("mmdial report --differ", a, "--out", tmp_path / "x")


def test_a_phone_shows_the_whole_page(tmp_path, systems, open_page):
    run(
        "mmdial report",
        *systems,
        "--raw",
        write_raw(tmp_path / "raw"),
        "--out",
        tmp_path / "r.html",
    )
    page = open_page(tmp_path / "r.html", phone=True)
    assert page.evaluate(OUTSIDE) == []
    assert page.locator(".chosen .text").first.bounding_box()["width"] > 300


def test_an_nbest_file_knows_its_split(tmp_path):
    rows = [row | {"split": "valid"} for row in records(HOSTILE_EPISODES)]
    raw, out = write_raw(tmp_path / "raw", "valid"), tmp_path / "report.html"
    run("mmdial report", write_nbest(tmp_path / "n.jsonl", rows), "--raw", raw, "--out", out)
    assert "data:image/jpeg" in out.read_text(encoding="utf-8")


def test_faults_are_named_and_leave_the_earlier_page(tmp_path, systems):
    raw, out = write_raw(tmp_path / "raw"), tmp_path / "report.html"
    out.write_text("earlier")
    command = ("mmdial report", systems[0], "--raw", raw, "--out", out)

    assert "has no id 99" in refused(*command, "--id 99")
    assert "MI changed no reply" in refused(*command, "--changed")
    (raw / "test_images" / "0.png").write_bytes(b"not a picture")
    assert "0.png" in refused(*command)
    (raw / "test.origin.txt").write_text("another split\n" * 13)
    assert "--split" in refused(*command)
    assert out.read_text() == "earlier"
