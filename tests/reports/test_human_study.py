"""The human study from page to table. Every rating here is scripted."""

import json
from collections import Counter

import pytest

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.outputs import read_systems
from mmdial_fairseq.evaluation.study import ASPECTS, draw_study, join_ratings, read_key, write_key
from tests.commands import refused, run
from tests.evaluation.outputs import saying, write_generated
from tests.reports.scenes import HOSTILE_EPISODES, HTML, write_raw

SAYS = {"alphasystem": "dull", "betasystem": HTML, "gammasystem": "dull"}
LONG = [[f"question {n}", f"answer {n}"] for n in range(60)]


def write_systems(folder, episodes):
    return [
        write_generated(folder / f"{name}.out", saying(lambda *_, text=text: text, episodes))
        for name, text in SAYS.items()
    ]


def write_ratings(path, study, points):
    """`points(item, text, aspect)` is a rating, or None for none."""
    ratings = {
        f"{n}/{slot}/{aspect}": points(n, text, aspect)
        for n, item in enumerate(study.items)
        for slot, text in enumerate(item.texts)
        for aspect in ASPECTS
    }
    given = {question: value for question, value in ratings.items() if value is not None}
    path.write_text(json.dumps({"study": study.fingerprint, "rater": path.stem, "ratings": given}))
    return path


@pytest.fixture
def study(tmp_path):
    return draw_study(read_systems(write_systems(tmp_path, LONG)), 40, seed=1)


def test_ratings_survive_a_reload_and_reach_the_right_system(tmp_path, open_page):
    out, saved = tmp_path / "study.html", tmp_path / "ratings.json"
    export = ("mmdial human export", *write_systems(tmp_path, HOSTILE_EPISODES), "--out", out)
    run(*export, "--samples 3 --raw", write_raw(tmp_path / "raw"))
    assert not any(name in out.read_text(encoding="utf-8") for name in SAYS)

    page = open_page(out)
    page.fill("#rater", "script <1>")
    for row in page.locator("tr:has(.reply)").all():
        points = {"dull": (1, 2, 3), HTML: (5, 4, 3)}[row.locator(".reply").inner_text()]
        for aspect, value in zip(ASPECTS, points, strict=True):
            row.locator(f"[name$={aspect}][value='{value}']").dispatch_event("click")
    page.reload()
    assert page.locator("input:checked").count() == 18
    assert page.inner_text("#count") == "18 of 18 rated"
    with page.expect_download() as download:
        page.click("text=Save ratings")
    download.value.save_as(saved)

    results = json.loads(run("mmdial human report --json", tmp_path / "study.key.json", saved).out)
    shares = [[row[key] for key in ("no", "unsure", "yes")] for row in results["systems"]]
    assert shares == [[2 / 3, 1 / 3, 0], [0, 1 / 3, 2 / 3], [2 / 3, 1 / 3, 0]]
    assert "key of another study" in refused(*export, "--seed 2")


def test_the_sample_and_the_order_are_seeded_and_even(tmp_path, study):
    systems = read_systems(write_systems(tmp_path, LONG))

    assert draw_study(systems, 40, seed=1) == study
    assert {i.id for i in draw_study(systems, 40, seed=2).items} != {i.id for i in study.items}
    assert all(12 <= count <= 28 for count in Counter(i.texts[0] for i in study.items).values())


def test_raters_are_pooled_and_half_rated_contexts_are_left_out(tmp_path, study):
    def partial(item, text, aspect):
        return 1 if item < 10 or (item < 15 and text == "dull") else None

    write_key(tmp_path / "key.json", study)
    files = [
        write_ratings(tmp_path / "one.json", study, lambda _, text, __: 3 if text == "dull" else 4),
        write_ratings(tmp_path / "two.json", study, partial),
    ]

    lines = run("mmdial human report --format markdown", tmp_path / "key.json", *files).out

    rows = {
        row[0]: row[1:] for row in (line.strip("| ").split(" | ") for line in lines.split("\n"))
    }
    assert [cell.split()[0] for cell in rows["betasystem"][:3]] == ["20.0", "0.0", "80.0"]
    assert rows["betasystem - alphasystem"][0].split()[::2] == ["+80.0", "p=0.001"]
    assert rows["gammasystem - alphasystem"][0] == "+0.0 ±0.0 p=1.000"
    assert "not rated: 15" in lines


def test_an_aspect_that_nobody_rated_is_left_out(tmp_path, study):
    path = write_ratings(tmp_path / "a", study, lambda *rated: 5 if "relevance" in rated else None)
    assert list(join_ratings(study, [path]).shares["betasystem"]) == [
        "no",
        "unsure",
        "yes",
        "relevance",
    ]


def test_files_that_would_spoil_the_table_are_refused(tmp_path, study):
    good = write_ratings(tmp_path / "good", study, lambda *_: 3)
    other = draw_study(read_systems(write_systems(tmp_path, LONG)), 40, seed=2)
    write_key(tmp_path / "key", study)
    for files, message in [
        ([good, good], "both by 'good'"),
        ([write_ratings(tmp_path / "other", other, lambda *_: 3)], "another study"),
        ([write_ratings(tmp_path / "six", study, lambda *_: 6)], "is rated 6"),
        ([write_ratings(tmp_path / "blank", study, lambda *_: None)], "no conversation"),
        ([tmp_path / "key"], "holds no ratings"),
    ]:
        with pytest.raises(InputError, match=message):
            join_ratings(study, files)
    with pytest.raises(InputError, match="not the key"):
        read_key(good)
