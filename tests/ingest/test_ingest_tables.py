import csv
import subprocess
import sys
import zipfile
from html import escape

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pyarrow import parquet

from mmdial_fairseq.errors import InputError
from tests.commands import run
from tests.ingest.helpers import TRAIN_ONLY, episodes, ids, ingest, speakers, write_log

HEADER = ["Sr No.", "Utterance", "Speaker", "Dialogue_ID", "Utterance_ID", "Season", "Episode"]
ROWS = [
    [1, '"Tea," she said; café | no', "Ann", 7, 0, 1, 2],
    [2, "It\x92s\nlate.", "Bo", 7, 1, 1, 2],
    [3, "NA", "", 3, 1, 1, 2],
    [4, "1984", "Ann", 3, 0, 1, 2],
]


def write_table(path, rows, **dialect):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def write_workbook(path, sheets):
    """OpenDocument, with numbers as floats."""

    def cell(value):
        kind = f'"float" office:value="{value}"' if isinstance(value, int) else '"string"'
        text = f"<text:p>{escape(str(value))}</text:p>"
        return f"<table:table-cell office:value-type={kind}>{text}</table:table-cell>"

    body = "".join(
        f'<table:table table:name="{name}">'
        + "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
        + "</table:table>"
        for name, rows in sheets.items()
    )
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        file.writestr("content.xml", f"<office:spreadsheet>{body}</office:spreadsheet>")


@pytest.mark.parametrize("kind", [",", ";", "\t", "|", "ods", "parquet", "jsonl"])
def test_every_kind_of_table_gives_the_same_corpus(tmp_path, kind):
    path = tmp_path / f"a.{kind if kind.isalpha() else 'CSV'}"
    titled = [["Transcript"], ["Season", "1"], [], [name.upper() for name in HEADER], *ROWS]
    records = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    if kind == "ods":
        write_workbook(path, {"Notes": [["By me"]], "Lines": titled})
    elif kind == "parquet":
        parquet.write_table(pyarrow.Table.from_pylist(records), path)
    elif kind == "jsonl":
        write_log(path, records)
    else:
        write_table(path, titled, delimiter=kind)
    raw = ingest(tmp_path, TRAIN_ONLY)
    assert episodes(raw) == [['"Tea," she said; café | no', "It’s late."], ["1984", "NA"]]
    assert (speakers(raw), ids(raw)) == (["Ann", "Bo", "Ann", ""], ["7", "3"])


@given(st.lists(st.text('ab ,;|"\n', max_size=8), min_size=1), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_comes_back(tmp_path, texts, separator):
    texts = [f"{text}z" for text in texts]
    rows = [["dialog_id", "text"], *([1, text] for text in texts)]
    raw = ingest(write_table(tmp_path / "a.csv", rows, delimiter=separator), TRAIN_ONLY)
    assert episodes(raw) == [[" ".join(text.split()) for text in texts]]


@pytest.mark.parametrize(
    ("table", "flags", "expected"),
    [
        ("season,episode,line\n1,1,a\n,,b\n2,1,c", "", {"1/1": "ab", "2/1": "c"}),
        ("line,dialogue,scene\n1,a,1\n2,b,1\n3,c,2", "", {"1": "ab", "2": "c"}),
        ("chat id,message\nx,a\ny,b\nx,c", "", {"x": "ac", "y": "b"}),
        ("scene,text\ncafe,a\nflat,b\ncafe,c", "", [("cafe", "a"), ("flat", "b"), ("cafe", "c")]),
        ("dialog,turn,text\n0,0,a\n1,0,b\n0,0,c", "", [("0", "a"), ("1", "b"), ("0", "c")]),
        ("season,dialog,turn,text\n1,5,0,a\nn/a,5,1,b", "", {"5": "ab"}),
        ("season,dialog,text\n1,5,a\n1.0,5,b\n2,5,c", "", {"1/5": "ab", "2/5": "c"}),
        ("turn,text\n1,a\n2,b\n1,c", "", [("", "ab"), ("", "c")]),
        ("scene,text\n1,a\n1,\nscene,text\n1,b", "", {"1": "ab"}),
        ("scene,text\n1,ANN: a\n1,BO: b", "", {"1": "ab"}),
        ('scene\ttext\n1\t"a\n1\tb"', "", {"1": '"ab"'}),
        (
            "Satz,Akt,Bild\na,1,1\nb,2,1",
            "--text-column satz --episode-column Akt,Bild",
            {"1/1": "a", "2/1": "b"},
        ),
    ],
)
def test_episodes_are_found(tmp_path, table, flags, expected):
    (tmp_path / "a.csv").write_text(table)
    raw = ingest(tmp_path / "a.csv", TRAIN_ONLY, flags)
    found = list(zip(ids(raw), map("".join, episodes(raw)), strict=True))
    assert found == list(expected.items() if isinstance(expected, dict) else expected)


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        ("Transcript\nWer,Was\na,b", "", "a.csv: expected a header.*--text-column"),
        ("who,text\na,b", "--speaker-column Wer", "'Wer' is not among who"),
        ("who,text\na,Well, yes", "", "line 2: it has 3 cells"),
        ('who,text\na,b\na,"Well\nb,c', "", "line 3: a quoted cell does not end"),
        ("text,image\na,gone.jpg", "", "line 2: no file .*gone.jpg"),
        ("text,split\na,train\nb,../x", "", "split is '../x'"),
        ("text,split\na,x\nb,y", "", r"None of the splits \(x, y\) is train"),
        ("who,text\n", "", "a.csv has no dialog"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, table, flags, message):
    (tmp_path / "a.csv").write_text(table)
    with pytest.raises(InputError, match=message):
        ingest(tmp_path / "a.csv", flags)
    assert not (tmp_path / "raw").exists()


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("train_sent_emo dev_sent_emo test_sent_emo", "train valid test"),
        ("train-00000-of-00002 train-00001-of-00002 validation-00000", "train train valid"),
        ("train/a Val/a test/b", "train valid test"),
        ("train dev test_seen test_unseen", "train valid test_seen test_unseen"),
    ],
)
def test_splits_are_kept_by_name(tmp_path, names, splits):
    expected = {}
    for name, split in zip(names.split(), splits.split(), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_table(tmp_path / f"{name}.csv", [["text", "dialogue_id"], [name, 0]])
        expected.setdefault(split, []).append([name])
    write_table(tmp_path / "cast.csv", [["name", "born"], ["Ann", 1970]])
    raw = ingest(tmp_path)
    assert {split: episodes(raw, split) for split in expected} == expected


def test_a_column_gives_the_splits_and_a_missing_valid_comes_from_train(tmp_path):
    rows = [[f"t{n}", n % 20, "Train" if n < 20 else "test"] for n in range(23)]
    path = write_table(tmp_path / "a.csv", [["text", "dialogue_id", "part"], *rows])
    raw = ingest(path, "--split-column part")
    assert episodes(raw, "test") == [["t20"], ["t21"], ["t22"]]
    assert (len(episodes(raw)), len(episodes(raw, "valid"))) == (18, 2)
    assert len(episodes(ingest(path, "--split-column part --valid 0"))) == 20


def test_an_image_column_holds_paths_or_parquets_own_images(tmp_path):
    Image.new("RGB", (30, 20)).save(tmp_path / "a.png")
    for image in ("a.png", {"bytes": (tmp_path / "a.png").read_bytes(), "path": "gone.png"}):
        table = pyarrow.table({"text": ["a", "b"], "image": [None, image]})
        parquet.write_table(table, tmp_path / "a.parquet")
        (stored,) = ingest(tmp_path / "a.parquet", TRAIN_ONLY).glob("train_images/*.jpg")
        assert (stored.name, Image.open(stored).size) == ("1.jpg", (30, 20))


def test_one_table_without_episodes_goes_on_to_prepare_without_the_extra(tmp_path):
    rows = [[f"Speaker {n % 3}", f"Line {n:03}"] for n in range(205)]
    write_table(tmp_path / "a.csv", [["Character", "Text"], *rows])
    script = "import sys; sys.modules.update(av=None, timm=None, torchvision=None)\n"
    script += "from mmdial_fairseq.cli import main; main()"
    command = [sys.executable, "-c", script, "ingest", tmp_path / "a.csv", tmp_path / "raw"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    splits = [episodes(tmp_path / "raw", split) for split in ("train", "valid", "test")]
    assert list(map(len, splits)) == [9, 1, 1]
    pieces = sorted(episode for split in splits for episode in split)
    assert [turn for piece in pieces for turn in piece] == [text for _, text in rows]
    run(printed.partition("Next: ")[2].replace("DATA", str(tmp_path / "data")))
    assert "Speaker 2" in (tmp_path / "data/train.speakers.txt").read_text()
