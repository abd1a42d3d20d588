"""The human study from page to table. Every rating here is scripted."""

import json
from collections import Counter
from itertools import permutations

import pytest

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.study import ASPECTS, join_ratings, read_key, write_key
from tests.commands import ROOT, refused, run
from tests.evaluation.outputs import saying, write_generated
from tests.reports.scenes import HOSTILE_EPISODES, HTML, OUTSIDE, write_raw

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


def export(out, *flags):
    run("mmdial human export --out", out, *flags)
    return read_key(out.with_suffix(".key.json"))


def draw(folder, name, seed):
    return export(folder / name, *write_systems(folder, LONG), f"--samples 40 --seed {seed}")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture(scope="module")
def study(folder):
    return draw(folder, "study.html", seed=1)


@pytest.fixture
def rating_page(folder, study, open_page):
    return lambda **settings: open_page(folder / "study.html", **settings)


def rate(page, question, points):
    page.get_by_role("radiogroup").nth(question).locator(f"[value='{points}']").click()


def save(page):
    with page.expect_download() as download:
        page.click("text=Save ratings")
    return json.loads(download.value.path().read_text())


def contexts(page):
    """Each card's turns."""
    return page.locator("section").evaluate_all(
        """cards => cards.map(card => [...card.querySelectorAll("figure:not(.current) figcaption")]
            .map(caption => caption.lastChild.textContent))"""
    )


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


def test_a_phone_shows_the_whole_page_with_buttons_for_a_finger(tmp_path, open_page):
    raw, systems = write_raw(tmp_path / "raw"), write_systems(tmp_path, HOSTILE_EPISODES)
    export(tmp_path / "study.html", *systems, "--raw", raw)

    page = open_page(tmp_path / "study.html", phone=True)

    assert page.evaluate(OUTSIDE) == []
    row = page.locator("tr:has(.reply)").first
    assert row.locator(".reply").bounding_box()["width"] > 300
    assert [text.lower() for text in row.locator("h3:visible").all_inner_texts()] == list(ASPECTS)
    button = row.get_by_role("radio").first.bounding_box()
    assert min(button["width"], button["height"]) >= 44
    assert page.locator("#toolbar").bounding_box()["height"] < 80


def test_each_name_has_its_own_ratings(rating_page):
    page = rating_page(first_script="window.confirm = () => true")
    page.fill("#rater", "Ann")
    rate(page, 0, 5)
    page.reload()

    page.fill("#rater", "Bob")
    assert page.locator(":checked").count() == 0 and "by Ann" in page.inner_text("#others")
    rate(page, 1, 2)
    assert save(page)["ratings"] == {"0/0/diversity": 2}
    page.click("text=Start over")
    page.fill("#rater", "Bob")
    assert page.locator(":checked").count() == 0
    page.fill("#rater", " ann")
    assert save(page)["ratings"] == {"0/0/relevance": 5}


def test_two_tabs_add_to_one_sheet(rating_page):
    one, two = rating_page(), rating_page()
    for page in (one, two):
        page.fill("#rater", "Ann")
    for question, page in enumerate((one, two, one)):
        page.wait_for_selector(f"#count:text-matches('^{question} of')")
        rate(page, question, 4)
    assert len(save(one)["ratings"]) == 3


def test_nothing_is_saved_without_a_name_a_rating_and_the_button(rating_page):
    page, downloads = rating_page(), []
    page.on("download", lambda download: downloads.append(download.suggested_filename))

    rate(page, 0, 5)
    assert page.locator(":checked").count() == 0 and "name" in page.inner_text("#message")
    page.fill("#rater", "Ann")
    page.press("#rater", "Enter")
    page.click("text=Save ratings")
    assert "nothing to save" in page.inner_text("#message")
    rate(page, 0, 5)
    page.press("#rater", "Enter")

    assert save(page)["ratings"] == {"0/0/relevance": 5}
    assert downloads == ["ratings-Ann.json"]


@pytest.mark.parametrize("phone", [False, True])
def test_a_missed_rating_is_marked_and_one_click_away(rating_page, phone):
    page = rating_page(phone=phone)
    page.fill("#rater", "Ann")
    page.locator("[value='3']").evaluate_all(
        "radios => radios.slice(0, 24).forEach((radio, n) => n === 10 || radio.click())"
    )
    page.locator("section").last.scroll_into_view_if_needed()
    assert page.locator(".missed input").first.get_attribute("name") == "1/1/diversity"

    page.click("text=Next unrated")

    toolbar, missed = (page.locator(part).bounding_box() for part in ("#toolbar", ".missed"))
    assert toolbar["y"] + toolbar["height"] < missed["y"] < page.viewport_size["height"] - 44
    save(page)
    assert "217 still unrated" in page.inner_text("#message")


@pytest.mark.parametrize(
    "fault",
    [
        "Object.defineProperty(window, 'localStorage', {get() { throw new DOMException() }})",
        "Storage.prototype.setItem = () => { throw new DOMException() }",
    ],
    ids=["blocked", "full"],
)
def test_without_storage_the_page_says_so_and_still_saves(rating_page, fault):
    page = rating_page(first_script=fault)
    page.fill("#rater", "Ann")
    rate(page, 0, 5)
    rate(page, 1, 1)

    assert page.is_visible("text=cannot keep your ratings")
    assert save(page)["ratings"] == {"0/0/relevance": 5, "0/0/diversity": 1}


def test_turns_decides_the_context_and_each_page_is_a_study_of_its_own(tmp_path, open_page):
    rows = saying(lambda *_: "same", HOSTILE_EPISODES)
    whole = write_generated(tmp_path / "whole", rows)
    short = write_generated(tmp_path / "short", [r | {"context": r["context"][-1:]} for r in rows])
    raw = write_raw(tmp_path / "raw")
    cases = [(2, short, whole), (2, whole, short), (2, short, "--raw", raw), (3, short, whole)]
    cases += [(2, short, "--raw", write_raw(tmp_path / "other"))]
    (tmp_path / "other/test_images/2.png").unlink()
    studies = []
    for n, (turns, *flags) in enumerate(cases):
        studies.append(export(tmp_path / f"{n}.html", *flags, "--seed 3 --turns", turns))
        expected = [rows[item.id]["context"][-turns:] for item in studies[-1].items]
        assert contexts(open_page(tmp_path / f"{n}.html")) == expected
        assert max(map(len, expected)) == turns

    assert len({study.fingerprint for study in studies}) == len(cases)
    assert "only 1 turn" in run("mmdial human export --out", tmp_path / "a.html", short).err


@pytest.mark.parametrize("turns", [1, 3])
def test_no_context_shows_the_true_reply_of_another_card(tmp_path, open_page, turns):
    episodes = [[f"turn {n} of {e}" for n in range(12)] for e in range(3)]
    truths = [turn for episode in episodes for turn in episode[1:]]

    study = export(tmp_path / "s.html", *write_systems(tmp_path, episodes), "--turns", turns)

    cards = zip(study.items, contexts(open_page(tmp_path / "s.html")), strict=True)
    assert not any(truths[a.id] in shown for (a, _), (_, shown) in permutations(cards, 2))
    assert len(study.items) >= len(truths) / (2 * turns + 1)


def test_the_files_of_release_0_2_are_read_and_an_empty_one_is_no_rater():
    stored = ROOT / "tests/stored/study"
    result = run("mmdial human report --json", stored / "study.key.json", *stored.glob("ratings*"))

    results = json.loads(result.out)
    assert (results["raters"], results["ratings"]) == (2, 12)
    assert [row["yes"] for row in results["systems"]] == [0, 1]
    assert "ratings-Cy.json rates no conversation" in result.err
    assert "agree in every rating" in result.err  # Bob inherited Ann's


def test_the_sample_and_the_order_are_seeded_and_even(tmp_path, study):
    assert draw(tmp_path, "again.html", seed=1) == study
    assert {i.id for i in draw(tmp_path, "other.html", seed=2).items} != {i.id for i in study.items}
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
    other = draw(tmp_path, "other.html", seed=2)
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
