"""Each file that `mmdial prepare visdial` reads: as people save it, and when it is faulty."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.data.visdial.dialogs import UNKNOWN
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.visdial import vocabulary as vectors
from mmdial_fairseq.prepare.visdial.annotations import with_relevance
from mmdial_fairseq.prepare.visdial.captions import read_dense_captions, with_dense_captions
from mmdial_fairseq.prepare.visdial.dialogs import read_dialogs
from mmdial_fairseq.text.tokenizers import tokenize
from tests.visdial.uneven import document, make_dialogs, write_json

DIALOGS = make_dialogs()
IMAGE_IDS = np.array([dialog["image_id"] for dialog in DIALOGS])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


def as_text(dialogs):
    """Arrays back into the rounds of `make_dialogs`."""
    return [
        {
            "question": dialogs.text(dialogs.questions[turn])[:-1],
            "answer": dialogs.text(dialogs.options[turn][dialogs.truth[turn]]),
            "options": [dialogs.text(option) for option in dialogs.options[turn]],
        }
        for turn in range(len(dialogs.questions))
    ]


def first_round(given):
    return given["data"]["dialogs"][1]["dialog"][0]


def test_words_are_split_as_visdial_systems_split_them():
    assert tokenize("No, I can’t see Café  signs. 1.5 (maybe)?") == [
        *("no", ",", "i", "ca", "n't", "see", "café", "signs", ".", "1.5", "(", "maybe", ")", "?")
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("number", [int, str, float])
@pytest.mark.parametrize("dropped", [None, "answer", "gt_index"])
def test_dialogs_as_people_save_them(tmp_path, encoding, number, dropped):
    dialogs = make_dialogs()
    dialogs[0]["rounds"][0]["question"] = "is the café’s door open"
    given = json.loads(json.dumps(document(dialogs)), parse_int=lambda digits: number(int(digits)))
    first_round(given).pop(dropped, None)
    path = tmp_path / "mes données.json"
    path.write_bytes(
        json.dumps(given, ensure_ascii=False, indent=1).replace("\n", "\r\n").encode(encoding)
    )

    read = read_dialogs(path)

    turns = [turn for dialog in dialogs for turn in dialog["rounds"]]
    assert as_text(read) == [
        {key: turn[key] for key in ("question", "answer", "options")} for turn in turns
    ]
    assert read.image_ids.tolist() == IMAGE_IDS.tolist() and UNKNOWN not in read.answers


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"question": -1}, '"question", a place in "questions", must be a whole number from 0'),
        ({"question": "is it red"}, '"question", a place in "questions", must be'),
        ({"answer": 9999}, "not 9999"),
        ({"answer_options": [0, -3]}, 'each of "answer_options".*not -3'),
        ({"answer_options": [0, 1.5]}, "not 1.5"),
        ({"answer_options": [0] * 1001}, "1,001 options; the limit is 1,000"),
        ({"gt_index": 100}, '"gt_index" must be a whole number from 0 to'),
        ({"answer": 0, "answer_options": [0, 1], "gt_index": 1}, "counts from 0"),
        ({"answer": 2, "answer_options": [0, 1], "gt_index": None}, "not among"),
        ({"answer": None, "gt_index": None}, "only the last round"),
    ],
)
def test_a_faulty_round_is_named(tmp_path, change, message):
    given = document(DIALOGS)
    first_round(given).update(change)
    with pytest.raises(InputError, match=rf"d\.json: dialogs\[1\]: round 1: .*{message}"):
        read_dialogs(write_json(tmp_path / "d.json", given))


def test_sentences_and_dialogs_past_the_limits_are_refused(tmp_path):
    long, endless = document(DIALOGS), document(DIALOGS)
    long["data"]["answers"][3] = "x" * 2001
    endless["data"]["dialogs"][0]["dialog"] *= 67
    for faulty, message in ((long, r"2,001 characters in answers\[3\]"), (endless, "201 rounds")):
        with pytest.raises(InputError, match=message):
            read_dialogs(write_json(tmp_path / "d.json", faulty))


@pytest.mark.parametrize("name", ["dialogs", "captions", "dense", "elmo"])
@given(path=st.lists(st.integers(0, 50), max_size=7), value=JSON)
def test_any_value_anywhere_is_read_or_refused_by_file(uneven, tmp_path, name, path, value):
    holder, key = {"": json.loads((uneven / f"train/{name}.json").read_text())}, ""
    root = holder
    for step in path:
        if isinstance(holder[key], dict | list):
            holder = holder[key]
            if not holder:
                return
            key = list(holder if isinstance(holder, dict) else range(len(holder)))[
                -step % len(holder)
            ]
    holder[key] = value
    spoiled, dialogs = (
        write_json(tmp_path / "spoiled.json", root[""]),
        read_dialogs(uneven / "train/dialogs.json"),
    )
    read = {
        "dialogs": lambda: len(read_dialogs(spoiled).texts()),
        "captions": lambda: len(with_dense_captions(dialogs, spoiled)[0].dense_captions.values),
        "dense": lambda: len(with_relevance(dialogs, spoiled).relevance.values),
        "elmo": lambda: np.isfinite(vectors.read_word_vectors(spoiled, ["cat", "dog"])).sum(),
    }[name]
    try:
        assert read() > 0
    except InputError as error:
        assert str(error).startswith(str(spoiled))


def test_dense_annotations_under_either_key(uneven, tmp_path):
    dialogs, text = (
        read_dialogs(uneven / "train/dialogs.json"),
        (uneven / "train/dense.json").read_text(),
    )
    (tmp_path / "train.json").write_text(text.replace("gt_relevance", "relevance"))
    for path in (uneven / "train/dense.json", tmp_path / "train.json"):
        relevance = with_relevance(dialogs, path).relevance
        for number, turn in enumerate(turn for dialog in DIALOGS for turn in dialog["rounds"]):
            assert relevance[number] == pytest.approx(turn.get("relevance", []))
    (tmp_path / "train.json").write_text(text.replace("1.0", "5"))
    with pytest.raises(InputError, match=r"image 1000, round 3.*between 0 and 1"):
        with_relevance(dialogs, tmp_path / "train.json")


def test_densecap_results_are_sorted_by_score_without_repeats(uneven, tmp_path):
    result = {
        "img_name": "val2014/COCO_val2014_000000001000.JPG",
        "captions": ["b", "a", "b ", "", "c"],
        "scores": [-1, 3.5, 0, 9, -2],
    }
    path = write_json(tmp_path / "c.json", {"opt": {}, "results": [result]})
    assert read_dense_captions(path) == ({1000: ["a", "b", "c"]}, {})
    with pytest.raises(InputError, match=r"no entry for image 993 \(6 dialogs"):
        with_dense_captions(read_dialogs(uneven / "train/dialogs.json"), path)


def test_a_real_densecap_file(real_data, tmp_path):
    source = real_data / "densecap/results.json"
    with pytest.raises(InputError, match=r"'image\.png' holds no image id"):
        read_dense_captions(source)
    (tmp_path / "c.json").write_text(source.read_text().replace("image.png", "image_7.png"))
    captions, listed = (
        read_dense_captions(tmp_path / "c.json")[0][7],
        json.loads(source.read_text())["results"][0]["captions"],
    )
    assert captions[0] == listed[0] and len(set(captions)) == len(captions) > 6


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("glove.txt", "the 1 2\n. . . 7 7\n. 3 -4e0\nThe 8 8\nthe 9 9\n", "utf-8"),
        ("glove.txt", "the 1 2 \r\n\r\n.\t3\t-4", "utf-8-sig"),
        ("word2vec.vec", "2 2\nthe 1 2\n. 3 -4\n", "utf-8"),
        ("table.JSON", '{"the": [1, 2], ".": [[3, -4]], "x": [0]}', "utf-16"),
    ],
)
@pytest.mark.parametrize("streamed", [False, True])
def test_word_vectors(tmp_path, monkeypatch, name, text, encoding, streamed):
    if streamed:
        monkeypatch.setattr(vectors, "WHOLE_FILE", 0)
    (tmp_path / name).write_bytes(text.encode(encoding))
    table = vectors.read_word_vectors(tmp_path / name, [".", "2", "the"])
    np.testing.assert_array_equal(table, [[3, -4], [np.nan, np.nan], [1, 2]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2\nb 3", "line 2: expected 2 numbers, found 1"),
        ("a 1 nan", "line 1: .*finite"),
        ("a 1,5 2,5", "line 1"),
        ("z 1 2\na 1 2 3\nb 1 2", "line 2: expected 2 numbers, found 3"),
        ("a 1 2\nz 3", "cut off after 2"),
        ("5 2\na 1 2\n", "cut off after 1"),
        ("z 1 2", "none of the"),
    ],
)
def test_faulty_word_vectors(tmp_path, text, message):
    (tmp_path / "v.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        vectors.read_word_vectors(tmp_path / "v.txt", ["a", "b"])


def test_a_word_with_a_no_break_space_is_another_word(tmp_path):
    (tmp_path / "v.vec").write_text("2 2\n10\u00a0000 5 6\n10 1 2\n", encoding="utf-8")
    assert vectors.read_word_vectors(tmp_path / "v.vec", ["10"]).tolist() == [[1, 2]]
