import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reading import read_jsonl, read_lines
from mmdial_fairseq.writing import atomic_file, locked_directory, staged_directory

ANY = st.text(st.characters(codec="utf-8", exclude_characters="\0\n\r\ufeff"), min_size=1)
WESTERN = st.text("abc ,.?", min_size=1).map(lambda text: f"café {text} don’t")


@given(
    case=st.tuples(st.lists(ANY, min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
    | st.tuples(st.lists(WESTERN, min_size=1), st.just("cp1252")),
    newline=st.sampled_from(["\n", "\r\n"]),
    ended=st.booleans(),
)
def test_lines_read_the_same_however_they_were_saved(tmp_path, case, newline, ended):
    lines, encoding = case
    (tmp_path / "text").write_bytes((newline.join(lines) + newline * ended).encode(encoding))
    assert read_lines(tmp_path / "text") == lines


def test_utf8_with_a_stray_byte_is_refused_and_not_garbled(tmp_path):
    (tmp_path / "text").write_bytes("café\nI".encode() + b"\x92m here\n")
    with pytest.raises(InputError, match="line 2: this line is not UTF-8"):
        read_lines(tmp_path / "text")


def test_a_binary_file_is_refused(tmp_path):
    (tmp_path / "text").write_bytes(b"PK\x03\x04\0\0")
    with pytest.raises(InputError, match="not a text file"):
        read_lines(tmp_path / "text")


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "out").write_text("good")
    with pytest.raises(KeyboardInterrupt), atomic_file(tmp_path / "out") as scratch:
        scratch.write_text("ha")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["good"]


def test_a_staged_directory_replaces_its_own_entries_and_clears_a_killed_runs(tmp_path):
    data = tmp_path / "da[t]a"
    (data / ".da[t]a.partial").mkdir(parents=True)
    (data / "folder").mkdir()
    for name in ("ours", "theirs", "folder/theirs", ".da[t]a.partial/stale"):
        (data / name).write_text("old")
    with locked_directory(data, "ours"), staged_directory(data, "ours") as staging:
        (staging / "folder").mkdir()
        for name in ("folder/new", "ours"):
            (staging / name).write_text("new")
        assert (data / "ours").read_text() == "old"
    files = {str(p.relative_to(data)): p.read_text() for p in data.rglob("*") if p.is_file()}
    assert files == {"ours": "new", "theirs": "old", "folder/new": "new", "folder/theirs": "old"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_empty_file_has_no_lines(tmp_path, encoding):
    (tmp_path / "text").write_bytes("".encode(encoding))
    assert read_lines(tmp_path / "text") == []


@pytest.mark.parametrize("row", ["[" * 100_000, "9" * 100_000, "[1,"], ids=len)
def test_json_that_cannot_be_parsed_is_named_by_its_line(tmp_path, row):
    (tmp_path / "rows").write_text(f"1\n\n{row}")
    with pytest.raises(InputError, match=r"line 3.*broken JSON"):
        list(read_jsonl(tmp_path / "rows"))
