import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reading import open_text, read_jsonl, read_lines
from mmdial_fairseq.writing import atomic_file, locked_directory, staged_directory

LETTERS = st.characters(codec="utf-8", exclude_categories=["Cc"], exclude_characters="\ufeff")
ANY = st.text(LETTERS | st.sampled_from("\t\x85\u2028"), min_size=1)
WESTERN = st.text("abc ,.?", min_size=1).map(lambda text: f"the café {text} isn’t open")
RUSSIAN = "Привет, как дела?\nВсё хорошо, спасибо."
POLISH = "Dzień dobry, jak się masz?\nDziękuję, świetnie."
JAPANESE = "こんにちは、元気ですか。\nはい、元気です。"
SAVED = [
    ("cp1252", "Ich weiß… es nicht.\nSchöne Grüße."),  # the bytes of "ß…" are valid UTF-8
    ("cp1252", "It costs £5 – or €6.\nI’m not paying that."),
    ("mac-roman", "Où est la fenêtre ?\nÀ côté, très près."),
    *((encoding, RUSSIAN) for encoding in ("cp1251", "koi8-r", "cp866", "utf-32")),
    *((encoding, POLISH) for encoding in ("cp1250", "iso8859-2", "utf-16-le")),
    *((encoding, JAPANESE) for encoding in ("shift_jis", "euc-jp", "iso2022_jp")),
    ("cp1253", "Καλημέρα, τι κάνεις;\nΚαλά, ευχαριστώ."),
    ("cp1254", "Günaydın, nasılsın?\nİyiyim, teşekkürler."),
    ("cp1255", "שלום, מה שלומך?\nטוב, תודה."),
    ("cp1256", "مرحبا، كيف حالك؟\nبخير، شكرا."),
    ("cp874", "สวัสดีครับ สบายดีไหม\nสบายดี ขอบคุณ"),
    ("gbk", "你好，今天怎么样？\n我很好，谢谢。"),
    ("big5", "你好，今天怎麼樣？\n我很好，謝謝。"),
    ("euc-kr", "안녕하세요, 잘 지내세요?\n네, 감사합니다."),
    ("ascii", "1+AOk-2 and +AGEAYgBj- look like UTF-7"),
    ("utf-8", '<meta charset="koi8-r"> is what the café’s page says'),
]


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


@pytest.mark.parametrize(("encoding", "text"), SAVED, ids=[encoding for encoding, _ in SAVED])
def test_each_language_is_read_in_its_own_encodings(tmp_path, encoding, text):
    (tmp_path / "text").write_text(text, encoding, newline="\r\n")
    assert read_lines(tmp_path / "text") == text.split("\n")
    with open_text(tmp_path / "text") as file:
        assert file.read() == text


def test_an_accent_after_megabytes_of_ascii_is_read(tmp_path):
    text = "hello there\n" * 200_000 + "the café isn’t open"
    for encoding in ("cp1252", "utf-8"):
        (tmp_path / "text").write_text(text, encoding)
        assert read_lines(tmp_path / "text")[-1] == "the café isn’t open"
    with open_text(tmp_path / "text") as file:
        assert list(file)[-1] == "the café isn’t open"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_cut_off_inside_a_letter_is_refused_with_the_line(tmp_path, encoding):
    (tmp_path / "text").write_bytes("Привет\nПока".encode(encoding)[:-1])
    with pytest.raises(InputError, match=r"line 2: this is not valid utf-.*cut off"):
        read_lines(tmp_path / "text")


@pytest.mark.parametrize("content", [b"PK\x03\x04\0\0", b"a line of text\n" * 50 + b"\0"], ids=len)
def test_a_binary_file_is_refused(tmp_path, content):
    (tmp_path / "text").write_bytes(content)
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
