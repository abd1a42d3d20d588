from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.outputs import read_output, read_plain, read_systems, system_names
from tests.evaluation.outputs import EPISODES, records, saying, write_generated, write_nbest

writers = pytest.mark.parametrize("write", [write_generated, write_nbest])
turns = st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n")).map(str.strip)


def summary(output):
    episodes = list(output.episodes)
    return [
        (r.id, r.context, r.reference, r.text, episodes.index(r.episode)) for r in output.replies
    ]


@given(st.lists(st.lists(turns, min_size=2, max_size=4), min_size=1, max_size=3), turns)
def test_both_kinds_of_file_give_back_what_was_written(tmp_path, episodes, reply):
    episodes = [[f"opening {n}", *episode] for n, episode in enumerate(episodes)]
    rows = records(episodes, lambda *_: [(reply, -2, -1, None), ("second best", -1, -9, None)])
    numbers = [row["episode"] for row in rows]
    expected = [
        (row["id"], row["context"], row["reference"], reply, numbers.index(row["episode"]))
        for row in rows
    ]
    for write in (write_generated, write_nbest):
        assert summary(read_output(write(tmp_path / "out", rows))) == expected


@writers
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, write, encoding):
    clean = write(tmp_path / "clean", saying(lambda id, _: "déjà vu" if id else ""))
    lines = ["", *clean.read_text(encoding="utf-8").splitlines()]
    saved = tmp_path / "é é"
    saved.write_bytes("\r\n\r\n".join(map(str.rstrip, lines)).encode(encoding, "replace"))
    assert summary(read_output(saved)) == summary(read_output(clean))


@writers
@given(st.floats(0, 1))
def test_a_cut_off_file_is_refused_or_holds_only_whole_replies(tmp_path, write, share):
    path = write(tmp_path / "out", records())
    whole, content = read_output(path), path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    try:
        replies = read_output(path).replies
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert all(reply in whole.replies for reply in replies)
        assert write is write_nbest or replies == whole.replies


@pytest.mark.parametrize(
    ("write", "old", "new", "message"),
    [
        (write_generated, "T-1\t", "T-0\t", r"line \d+: id 0 again"),
        (write_generated, "D-3\t", "X-3\t", "id 3 needs both"),
        (write_generated, "D-", "X-", "no D- lines"),
        (write_generated, "Translated", "Killed", "did not finish"),
        (write_nbest, '"id": 1,', '"id": "0",', r"line \d+: id 0 again"),
        (write_nbest, '"id": 1,', '"id": -1,', r"line \d+: an id of -1"),
        (write_nbest, '"reference"', '"truth"', "line 1: no 'reference'"),
        (write_nbest, '"forward": -1.0', '"forward": NaN', "line 1: a score of nan"),
        (write_nbest, '"text": "It is only me."', '"text": 3', "3 is not a str"),
        (write_nbest, "null}]}\n{", "-1}]}\n{", "line 6: its split, scorers"),
        (write_nbest, '"id": 1,', '"id": 1, "weights": [1, 0, 0],', "scorers, weights"),
        (write_nbest, '"id": 1,', '"id": 1, "weights": [1, 0],', "2 weights for 3 terms"),
        (write_nbest, '"id": 1,', '"id": 1, "reply_as": "Al",', "weights, speakers"),
        (write_generated, "T-3\t", "X-3\t", "id 3 needs both"),
    ],
)
def test_faults_are_named(tmp_path, write, old, new, message):
    path = write(tmp_path / "out", records())
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_output(path)


@pytest.mark.parametrize(
    ("episodes", "message"),
    [(EPISODES[:3], "id 5 is in only one"), (EPISODES[::-1], "the reference of id 0")],
)
def test_systems_on_different_turns_are_refused(tmp_path, episodes, message):
    a = write_generated(tmp_path / "a", records())
    with pytest.raises(InputError, match=message):
        read_systems([a, write_nbest(tmp_path / "b", records(episodes))])


@pytest.mark.parametrize("turns", [1, 2, 9])
def test_answers_are_grouped_by_dialog_however_much_history_they_saw(tmp_path, turns):
    captions = ["a cat", "yes", "a dog" if turns == 1 else "yes"]
    dialogs = [[caption, *["is it?", "yes"] * 3] for caption in captions]
    answers = [row for row in records(dialogs) if row["reference"] == "yes"]
    rows = [
        row | {"id": id, "context": [row["context"][0], *row["context"][1:][-turns:]]}
        for id, row in enumerate(answers)
    ]
    path = write_generated(tmp_path / "out", rows, "valid: 9; each context begins with a caption")
    assert read_output(path).episodes.tolist() == [0, 0, 0, 3, 3, 3, 6, 6, 6]


def test_episodes_come_from_the_file_that_states_them(tmp_path):
    rows = records()
    blind = write_generated(tmp_path / "blind", [row | {"context": ["?"]} for row in rows])
    first, _ = read_systems([blind, write_nbest(tmp_path / "listed", rows)]).values()
    assert first.episodes.tolist() == [row["episode"] for row in rows]


def test_plain_files_of_different_lengths_are_refused(tmp_path):
    (tmp_path / "hyp").write_text("a\n\nb\n")
    (tmp_path / "ref").write_text("a\nb\n")
    with pytest.raises(InputError, match=r"has 3 lines and .* has 2"):
        read_plain(tmp_path / "hyp", tmp_path / "ref")


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("runs/nv.out runs/x/cv.jsonl", "nv cv"),
        ("runs/nv/gen.out runs/cv/gen.out", "nv cv"),
        ("nv/a.out nv/b.out cv/a.out", "nv/a.out nv/b.out cv/a.out"),
    ],
)
def test_systems_get_short_distinct_names(paths, names):
    assert system_names([Path(path) for path in paths.split()]) == names.split()
