"""Each file that `mmdial prepare visdial` reads: as people save it, and when it is faulty."""

import base64
import json

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.visdial.dialogs import UNKNOWN
from mmdial_fairseq.data.visdial.regions import RegionFiles
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.visdial import vocabulary as vectors
from mmdial_fairseq.prepare.visdial.annotations import with_relevance
from mmdial_fairseq.prepare.visdial.captions import read_dense_captions, with_dense_captions
from mmdial_fairseq.prepare.visdial.dialogs import read_dialogs
from mmdial_fairseq.prepare.visdial.regions import prepare_regions
from mmdial_fairseq.text.tokenizers import tokenize
from tests.commands import run
from tests.visdial.uneven import document, make_dialogs, write_files, write_json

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


def tsv_lines(dialogs):
    def encoded(array):
        return base64.b64encode(array.tobytes()).decode()

    return [
        f"{d['image_id']}\t640\t480\t{len(d['boxes'])}\t{encoded(d['boxes'])}\t{encoded(d['objects'])}"
        for d in dialogs
    ]


@pytest.mark.parametrize("source", ["h5", "copy", "float64", "tsv"])
def test_regions_are_found_by_id_and_lose_their_padding(tmp_path, source):
    path = write_files(tmp_path, DIALOGS)["features"]
    if source == "tsv":
        path = tmp_path / "regions.TSV"
        path.write_text(
            "\n".join(tsv_lines(make_dialogs(9)[::-1])) + "\n\n", "utf-8-sig", newline="\r\n"
        )
    if source == "float64":
        with h5py.File(path, "a") as file:
            file["image_ids"] = file.pop("image_id")[:].astype("S")
            file.create_dataset(
                "features", data=file.pop("features")[:].astype(float), compression="gzip"
            )

    files = prepare_regions(path, IMAGE_IDS, tmp_path / "written", copy=source == "copy")

    assert all((file.path == path) == (source in ("h5", "float64")) for file in files.values())
    assert files.keys() == {"objects", "boxes", "relations"} - (
        {"relations"} if source == "tsv" else set()
    )
    for dialog, regions in zip(
        DIALOGS, RegionFiles(files, IMAGE_IDS).read(np.arange(7)), strict=True
    ):
        for name, values in regions.items():
            np.testing.assert_allclose(values, dialog[name], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lines: lines[:1] + lines[2:], "no features for 1 of the split's 7 images: 993"),
        (lambda lines: [*lines[:-1], lines[-1][:-9]], "line 7: its features .*cut off"),
        (lambda lines: [*lines[:-1], lines[-1][:20]], "line 7: expected 6 fields"),
        (
            lambda lines: [lines[0].replace("\t3\t", "\t999\t"), *lines[1:]],
            "line 1: num_boxes .* to 256",
        ),
        (
            lambda lines: [
                *tsv_lines([{**DIALOGS[0], "objects": np.float32(1e9) * DIALOGS[0]["objects"]}]),
                *lines[1:],
            ],
            "line 1: .*beyond",
        ),
    ],
)
def test_a_faulty_tsv(tmp_path, spoil, message):
    (tmp_path / "r.tsv").write_text("\n".join(spoil(tsv_lines(DIALOGS))))
    with pytest.raises(InputError, match=message):
        prepare_regions(tmp_path / "r.tsv", IMAGE_IDS, tmp_path / "written", copy=False)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("image_id", np.arange(7), "7 of the split's 7 images: 1000, .*another split"),
        ("image_id", IMAGE_IDS[:5], "a whole number for each of its 7 images"),
        ("image_id", IMAGE_IDS + 0.5, "a whole number for each"),
        ("image_id", 1000, "a whole number for each"),
        ("boxes", np.full((7, 5, 4), np.nan), "row 0: it holds NaN"),
        ("features", np.ones((7, 6)), r"\(images, regions, width\)"),
        ("features", np.full((7, 5, 6), np.nan), "row 0: it holds NaN"),
        ("relations", np.ones((7, 24, 5)), r"must be \(7, 5, 5, 5\)"),
        ("relations", np.ones((7, 16, 5)), r"must be \(7, 5, 5, 5\)"),
        ("boxes", np.ones((7, 5, 6)), r"must be \(7, 5, 4\)"),
    ],
)
@pytest.mark.parametrize("copy", [False, True])
def test_a_faulty_h5(tmp_path, name, values, message, copy):
    path = write_files(tmp_path, DIALOGS)["features"]
    with h5py.File(path, "a") as file:
        del file[name]
        file[name] = values
    with pytest.raises(InputError, match=rf"regions\.h5.*{message}"):
        prepare_regions(path, IMAGE_IDS, tmp_path / "written", copy=copy)


def test_two_different_rows_for_one_image_are_refused(tmp_path):
    path = write_files(tmp_path, [*DIALOGS, DIALOGS[0]])["features"]
    assert prepare_regions(path, IMAGE_IDS, tmp_path / "written", copy=False)
    path = write_files(tmp_path, [*DIALOGS, {**DIALOGS[1], "image_id": 1000}])["features"]
    with pytest.raises(InputError, match="rows 0 and 7 are both of image 1000"):
        prepare_regions(path, IMAGE_IDS, tmp_path / "written", copy=False)


def test_a_word_with_a_no_break_space_is_another_word(tmp_path):
    (tmp_path / "v.vec").write_text("2 2\n10\u00a0000 5 6\n10 1 2\n", encoding="utf-8")
    assert vectors.read_word_vectors(tmp_path / "v.vec", ["10"]).tolist() == [[1, 2]]


def assert_regions(files, kinds):
    assert files.keys() == kinds
    read = RegionFiles(files, IMAGE_IDS).read(np.arange(7))
    for dialog, regions in zip(DIALOGS, read, strict=True):
        for name, values in regions.items():
            np.testing.assert_allclose(values, dialog[name], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("given", ["r.tsv", "r.tsv.1 r.tsv.0", "a/regions.h5 b/regions.h5"])
def test_a_split_may_come_in_several_files(tmp_path, given):
    for part, (folder, dialogs) in enumerate({"a": DIALOGS[3:], "b": DIALOGS[:4]}.items()):
        (tmp_path / f"r.tsv.{part}").write_text("\n".join(tsv_lines(dialogs)))
        (tmp_path / folder).mkdir()
        write_files(tmp_path / folder, dialogs)
    flags = [word for name in given.split() for word in ("--features", tmp_path / name)]
    dialogs, data = write_files(tmp_path, DIALOGS)["dialogs"], tmp_path / "data"
    run("mmdial prepare visdial", dialogs, data, "--split train --min-count 1", *flags)
    files = Manifest.load(data, "visdial").split("train").features["default"]
    assert_regions(files, {"objects", "boxes"} | ({"relations"} if "h5" in given else set()))


@pytest.mark.parametrize("kind", ["tsv", "h5"])
def test_files_of_one_split_must_agree_and_leave_no_image_out(tmp_path, kind):
    def written(name, dialogs):
        (tmp_path / name).mkdir()
        (tmp_path / name / "regions.tsv").write_text("\n".join(tsv_lines(dialogs)))
        return write_files(tmp_path / name, dialogs)["features"].with_suffix(f".{kind}")

    first = written("a", DIALOGS[:4])
    rival = written("b", [*DIALOGS[4:], {**DIALOGS[1], "image_id": 1000}])
    with pytest.raises(InputError, match="image 1000, and differ"):
        prepare_regions([first, rival], IMAGE_IDS, tmp_path / "one", copy=False)
    with pytest.raises(InputError, match="no features for 1 of"):
        prepare_regions([first, written("c", DIALOGS[5:])], IMAGE_IDS, tmp_path / "two", copy=False)


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_relations_may_be_stored_flat(tmp_path, copy, compression):
    path = write_files(tmp_path, DIALOGS)["features"]
    with h5py.File(path, "a") as file:
        square = file.pop("relations")[:]
        file.create_dataset("relations", data=square.reshape(7, 25, -1), compression=compression)
    files = prepare_regions(path, IMAGE_IDS, tmp_path / "written", copy=copy)
    assert_regions(files, {"objects", "boxes", "relations"})
    files["relations"].fingerprinted().verify()
    limited = files["relations"].read(np.array([2]), limit=3)
    np.testing.assert_allclose(limited, square[2:3, :3, :3], rtol=1e-3, atol=1e-6)
