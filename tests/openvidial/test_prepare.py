import json
import shutil
import unicodedata

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.data.openvidial.directory import by_position, load_turns, open_directory
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.openvidial.corpus import prepare_openvidial
from mmdial_fairseq.prepare.openvidial.raw import read_split
from mmdial_fairseq.text.tokenizers import Tokenizer
from tests.commands import ROOT, refused, run, run_all, words
from tests.faults import files_of
from tests.openvidial.helpers import GENERATE, field, write_raw

LINES = ["Où est le café ?", "", "I don’t know.", "<b>[SEP]</b> & @@ </s>", "Last one"]
EPISODES = [[4, 0, 1], [3], [2, 0]]
ORDER = [4, 0, 1, 3, 2, 0]
FEATURES = np.arange(1, 16).reshape(5, 3)
OBJECTS = np.arange(1, 41).reshape(5, 2, 4)


@pytest.fixture
def raw(tmp_path):
    raw = write_raw(tmp_path / "my räw", LINES, EPISODES)
    np.save(raw / "train.features.npy", FEATURES.astype(np.float32))
    np.save(raw / "train.objects.npy", OBJECTS.astype(np.float32))
    return raw


def contents(data, split="train", feature_set="default"):
    manifest = open_directory(data)
    turns, tokenizer = load_turns(manifest, split), Tokenizer.of(manifest.vocabulary)
    stores = by_position(manifest, split, manifest.split(split).features[feature_set], turns)
    return {
        "text": [tokenizer.to_text(turns[position]) for position in range(len(turns))],
        "episodes": turns.episode_sizes.tolist(),
        **{name: store.read(np.arange(len(turns))).tolist() for name, store in stores.items()},
    }


CLEAN = {
    "text": [LINES[id] for id in ORDER],
    "episodes": [3, 1, 2],
    "features": FEATURES[ORDER].tolist(),
    "objects": OBJECTS[ORDER].tolist(),
}


def test_the_command_keeps_each_turn_with_its_image_and_sums_up(raw, tmp_path):
    write_raw(raw, ["unseen ☃ words", "spare"], [[0]], "dev")
    printed = run("mmdial prepare openvidial", raw, tmp_path / "dätä set").out
    assert contents(tmp_path / "dätä set") == CLEAN
    assert "train: 6 turns in 3 episodes" in printed
    assert "valid: 1 turns" in printed and "1 lines that are in no episode" in printed


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("newline", "end"), [("\r\n", "\r\n\r\n"), ("\n", "")])
def test_text_as_people_save_it(raw, tmp_path, encoding, newline, end):
    (raw / "train.origin.txt").write_bytes((newline.join(LINES) + end).encode(encoding))
    rows = ['["4", "0", "1"]', "", "[3.0]", "[]", " [2,0] "]
    (raw / "train.dialogue.jsonl").write_bytes((newline.join(rows) + end).encode(encoding))
    prepare_openvidial(raw, tmp_path / "data")
    assert contents(tmp_path / "data") == CLEAN


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("form", ["float16", "float64", "fortran", "h5", "chunked h5", "mmap"])
def test_features_as_people_save_them(raw, tmp_path, form, copy):
    for kind, values in {"features": FEATURES, "objects": OBJECTS}.items():
        path = raw / f"train.{kind}.npy"
        path.unlink()
        if form == "mmap":
            values[ORDER].astype(np.float32).tofile(path.with_suffix(".mmap"))
            np.ones((6, 2), bool).tofile(raw / "train.objects_mask.mmap")
        elif "h5" in form:
            with h5py.File(path.with_suffix(".h5"), "w") as file:
                file.create_dataset(
                    kind, data=values * 1.0, compression="gzip" if "chunked" in form else None
                )
        else:
            np.save(
                path, np.asfortranarray(values * 1.0) if form == "fortran" else values.astype(form)
            )
    prepare_openvidial(raw, tmp_path / "data", copy=copy)
    if copy:
        shutil.rmtree(raw)
    assert contents(tmp_path / "data") == CLEAN


def test_data_moves_alone_or_with_raw_and_names_features_that_are_gone(raw, tmp_path):
    prepare_openvidial(raw, tmp_path / "data")
    (tmp_path / "deep").mkdir()
    moved = (tmp_path / "data").rename(tmp_path / "deep/data")
    assert contents(moved) == CLEAN
    raw = raw.rename(tmp_path / "deep" / raw.name)
    assert contents(moved) == CLEAN
    shutil.rmtree(raw)
    with pytest.raises(InputError, match=r"train\.features\.npy: this feature file is missing"):
        contents(moved)


def test_a_copied_project_reads_its_own_features(raw, tmp_path, tmp_path_factory):
    prepare_openvidial(raw, tmp_path / "data")
    copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
    np.save(raw / "train.features.npy", -FEATURES.astype(np.float32))
    assert contents(copy / "data") == CLEAN != contents(tmp_path / "data")


def test_data_moved_beside_another_projects_features_keeps_its_own(raw, tmp_path, caplog):
    prepare_openvidial(raw, tmp_path / "data")
    other = shutil.copytree(raw, tmp_path / "other" / raw.name)
    np.save(other / "train.features.npy", -FEATURES.astype(np.float32))
    assert contents((tmp_path / "data").rename(tmp_path / "other/data")) == CLEAN
    assert f"and not {other}/train.features.npy" in caplog.text


def test_copied_features_outlive_their_source_but_not_their_turns(raw, tmp_path):
    data = tmp_path / "data"
    prepare_openvidial(raw, data, copy=True)
    for path in raw.glob("*.npy"):
        path.unlink()
    prepare_openvidial(raw, data)
    assert contents(data) == CLEAN
    write_raw(raw, LINES[::-1], EPISODES)
    assert not prepare_openvidial(raw, data, tokenizer_from=data).splits["train"].features


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["dict.txt", "sentencepiece.model", "manifest.json", "train.bin"])
def test_a_file_of_the_users_own_is_not_replaced(raw, name, overwrite):
    (raw / name).write_text('{"mine": 1}')
    before = files_of(raw)
    with pytest.raises(InputError, match=f"{name} would be replaced"):
        prepare_openvidial(raw, raw, overwrite=overwrite)
    assert files_of(raw) == before


def test_a_prepared_directory_may_hold_the_users_files_too(raw, tmp_path):
    data = prepare_openvidial(raw, tmp_path / "data").directory
    (data / "test.bin").write_text("mine")
    write_raw(raw, LINES, EPISODES, "test")
    assert "test.bin would be replaced" in refused(
        "mmdial prepare openvidial --overwrite", raw, data
    )
    assert (data / "test.bin").read_text() == "mine"
    assert contents(data) == CLEAN


def test_overwrite_replaces_a_stored_directory_of_its_own_task_only(raw, tmp_path):
    stored = shutil.copytree(ROOT / "tests/stored", tmp_path / "stored")
    with pytest.raises(InputError, match="prepared for --task visdial"):
        prepare_openvidial(raw, stored / "visdial/data", overwrite=True)
    data = prepare_openvidial(raw, stored / "openvidial/data", overwrite=True).directory
    assert contents(data) == CLEAN
    write_raw(raw, LINES, EPISODES, "test")  # the files of the split that was dropped are ours
    assert list(prepare_openvidial(raw, data).splits) == ["train", "test"]


def test_runs_into_one_new_directory_all_arrive(tmp_path):
    folders = [write_raw(tmp_path / name, LINES, EPISODES, name) for name in "abc"]
    flags = (tmp_path / "data", "--tokenizer-from", ROOT / "tests/stored/openvidial/data")
    results = run_all([words("mmdial prepare openvidial", raw, *flags) for raw in folders])
    assert [result.code for result in results] == [0] * 3
    assert set(open_directory(tmp_path / "data").splits) == set("abc")


def test_a_checkpoint_alone_gives_the_vocabulary_that_it_needs(raw, tmp_path):
    stored, command = ROOT / "tests/stored", ("mmdial prepare openvidial", raw, tmp_path / "data")
    model = shutil.copy(stored / "openvidial/no_visual.pt", tmp_path / "model.pt")
    assert "DATA or a checkpoint" in refused(*command, "--tokenizer-from", tmp_path / "gone.pt")
    assert "--task visdial" in refused(*command, "--tokenizer-from", stored / "visdial/dualvd.pt")
    run(*command, "--tokenizer-from", model)
    assert contents(tmp_path / "data") == CLEAN
    flags = (GENERATE, "--gen-subset train --path", model)
    assert field(run("fairseq-generate", tmp_path / "data", *flags).out, "T")[0] == LINES[0]


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


def save(kind, values):
    return lambda raw: np.save(raw / f"train.{kind}.npy", values)


def episodes(text):
    return lambda raw: (raw / "train.dialogue.jsonl").write_text(text)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (episodes("[0, 1]\n[2, 5]"), "dialogue.jsonl, line 2: id 5 is not a line"),
        (episodes("[0, -1]"), "line 1: id -1"),
        (episodes("[0]\n\n[1, 2"), "line 3, column 6: broken JSON"),
        (episodes('{"ids": [0]}'), "expected a list"),
        (episodes("[0, 1.5]"), "1.5 is not a turn id"),
        (episodes("[0, true]"), "True is not a turn id"),
        (episodes(""), "has no episode"),
        (lambda raw: (raw / "train.dialogue.jsonl").unlink(), "dialogue.jsonl is missing"),
        (lambda raw: write_raw(raw, ["x" * 4001], [[0]]), "line 1: a turn has at most 4,000"),
        (lambda raw: write_raw(raw, ["a b " * 600, *LINES[1:]], EPISODES), "line 1: this turn has"),
        (
            lambda raw: cut(raw / "train.objects.npy", -8),
            "objects.npy: this feature file is cut off",
        ),
        (lambda raw: cut(raw / "train.objects.npy", 0), "objects.npy: this feature file is empty"),
        (save("features", FEATURES[:4]), "4 rows, but train.origin.txt has 5"),
        (save("features", np.ones((6, 3))), "6 rows, but train.origin.txt has 5"),
        (save("features", OBJECTS), "but features are .turns, width."),
        (save("features", np.where(FEATURES == 8, np.nan, 1)), "row 2: it holds NaN"),
        (save("features", np.where(FEATURES == 8, np.inf, 1).astype(np.float16)), "row 2"),
        (save("objects", OBJECTS * 1e300), "row 0: it holds NaN, infinity or a value beyond"),
        (save("objects", np.ones((5, 2048, 2))), "over 256 regions"),
        (save("features", np.array([{}] * 5)), "not an array"),
        (lambda raw: np.ones(18, np.float32).tofile(raw / "train.features.mmap"), "both hold"),
        (
            lambda raw: np.save(
                write_raw(raw, LINES, EPISODES, "test") / "test.features.npy", np.ones((5, 9))
            ),
            "test.features.npy: its features are 9 wide",
        ),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(raw, tmp_path, spoil, message):
    spoil(raw)
    with pytest.raises(InputError, match=message):
        prepare_openvidial(raw, tmp_path / "data")
    assert list(tmp_path.iterdir()) == [raw]


def test_a_vocabulary_in_use_is_replaced_only_on_request(raw, tmp_path):
    data = tmp_path / "data"
    prepare_openvidial(raw, data)
    (data / "checkpoint.pt").write_text("the user's")
    vocabulary = (data / "dict.txt").read_bytes()

    np.save(raw / "train.features.vit.npy", FEATURES * 2)  # a rerun picks up new features
    prepare_openvidial(raw, data)
    assert contents(data, feature_set="vit")["features"] == (2 * FEATURES[ORDER]).tolist()

    write_raw(raw, [line.upper() for line in LINES], EPISODES)
    assert "--overwrite" in refused("mmdial prepare openvidial", raw, data)
    assert contents(data) == CLEAN
    prepare_openvidial(raw, data, tokenizer_from=data)
    assert (data / "dict.txt").read_bytes() == vocabulary
    assert contents(data)["text"][0] == "LAST ONE"
    prepare_openvidial(raw, data, overwrite=True)
    assert (data / "dict.txt").read_bytes() != vocabulary
    assert (data / "checkpoint.pt").read_text() == "the user's"


def test_a_rerun_keeps_what_it_was_told_before_and_the_splits_that_raw_lacks(raw, tmp_path):
    data = tmp_path / "data"
    first = prepare_openvidial(raw, data, pretokenized=True, vocab_size=300).vocabulary
    assert prepare_openvidial(raw, data).vocabulary == first
    assert prepare_openvidial(raw, tmp_path / "copy", tokenizer_from=data).vocabulary == first
    more = write_raw(tmp_path / "more", ["a", "b"], [[0, 1]], "test")
    assert not prepare_openvidial(
        more, tmp_path / "new", tokenizer_from=data
    ).vocabulary.pretokenized
    assert prepare_openvidial(more, data, tokenizer_from=data).vocabulary == first
    assert list(open_directory(data).splits) == ["train", "test"]
    assert contents(data) == CLEAN


def test_a_rerun_finishes_after_a_kill_while_the_files_were_moving_in(raw, tmp_path):
    data = tmp_path / "data"
    prepare_openvidial(raw, data)
    (data / ".data.partial").mkdir()
    for name in ("manifest.json", "train.bin"):
        (data / name).rename(data / ".data.partial" / name)
    prepare_openvidial(raw, data, tokenizer_from=data)
    assert contents(data) == CLEAN


TURN = st.text(st.characters(codec="utf-8", exclude_characters="\0\n\r\ufeff▁"), max_size=30)


@given(lines=st.lists(TURN, min_size=1, max_size=6), data=st.data())
def test_any_text_keeps_its_id_and_comes_back_from_its_tokens(small, tmp_path, lines, data):
    ids = st.integers(0, len(lines) - 1)
    listed = data.draw(st.lists(st.lists(ids, min_size=1), min_size=1, max_size=3))
    split = read_split(write_raw(tmp_path, lines, listed), "train")
    assert (split.lines, split.ids.tolist()) == (lines, [id for each in listed for id in each])
    tokenizer = Tokenizer.of(open_directory(small / "data").vocabulary)
    assert [tokenizer.to_text(ids) for ids in tokenizer.to_ids(lines)] == [
        "".join("\ufffd" if unicodedata.category(c) == "Cc" else c for c in " ".join(x.split()))
        for x in lines
    ]


@given(row=st.recursive(st.none() | st.floats() | st.integers() | st.text(max_size=3), st.lists))
def test_any_json_row_is_an_episode_or_a_named_error(tmp_path, row):
    try:
        split = read_split(write_raw(tmp_path, LINES, [[0], row]), "train")
    except InputError as error:
        assert "line 2" in str(error)
    else:
        assert split.ids.tolist() == [0, *map(float, row)]


@pytest.mark.parametrize(
    "name",
    ["train.bin", "train.idx", "train.ids.npy", "dict.txt", "sentencepiece.model", "manifest.json"],
)
@pytest.mark.parametrize("tail", [b"", bytes(12), b"\xff" * 12])
def test_a_damaged_file_is_refused_and_the_advised_cure_works(raw, tmp_path, name, tail):
    data = tmp_path / "data"
    prepare_openvidial(raw, data)
    (data / name).write_bytes((data / name).read_bytes()[:-12] + tail)
    with pytest.raises(InputError, match="`mmdial prepare`") as error:
        contents(data)
    prepare_openvidial(raw, data, overwrite="--overwrite" in str(error.value))
    assert contents(data) == CLEAN


def test_real_subtitles_come_back_as_written(real_data, tmp_path):
    raw = real_data / "subtitles-cased"
    manifest = prepare_openvidial(raw, tmp_path / "data")
    lines = (raw / "test.origin.txt").read_bytes().decode().split("\n")
    ids = [
        id
        for row in (raw / "test.dialogue.jsonl").read_text().splitlines()
        for id in json.loads(row)
    ]
    turns, tokenizer = load_turns(manifest, "test"), Tokenizer.of(manifest.vocabulary)
    assert [tokenizer.to_text(turns[p]) for p in range(len(turns))] == [
        " ".join(lines[id].split()) for id in ids
    ]
    assert 2000 < len(manifest.vocabulary) < 30_000
