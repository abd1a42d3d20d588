import base64
import json

import pyarrow
import pytest
from PIL import Image
from pyarrow import parquet

from mmdial_fairseq.errors import InputError
from tests.ingest.helpers import TRAIN_ONLY, episodes, ids, ingest, speakers, write_log


def test_speakers_are_kept_and_go_with_their_corpus(tmp_path):
    log = tmp_path / "log.jsonl"
    turns = [{"text": "a", "speaker": "Ann\n"}, {"text": "b"}, {"text": "c", "speaker": 0}]
    raw = ingest(write_log(log, [turns]), TRAIN_ONLY)
    assert speakers(raw) == ["Ann", "", "0"]
    ingest(write_log(log, [[{"text": "a"}]]), TRAIN_ONLY)
    assert not (raw / "train.speakers.txt").exists()
    (raw / "train.speakers.txt").write_text("Mine\n")
    with pytest.raises(InputError, match=r"speakers\.txt was not written by mmdial"):
        ingest(log, TRAIN_ONLY)


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".parquet"])
def test_messages_keep_their_names_ids_and_splits(tmp_path, suffix):
    messages = [
        {"role": "user", "name": "Ann", "content": "Hi"},
        {"role": "assistant", "content": None},
        {"role": "assistant", "content": "Hello"},
    ]
    records = [{"id": f"c-{s}", "split": s, "messages": messages} for s in ("train", "validation")]
    path = write_log(tmp_path / f"log{suffix}", records)
    if suffix == ".json":
        path.write_text(json.dumps(records, indent=1))
    if suffix == ".parquet":
        parquet.write_table(pyarrow.Table.from_pylist(records), path)
    raw = ingest(path)
    assert episodes(raw, "valid") == [["Hi", "Hello"]]
    assert (speakers(raw), ids(raw)) == (["Ann", "assistant"], ["c-train"])
    assert speakers(ingest(path, "--speaker-column role")) == ["user", "assistant"]
    with pytest.raises(InputError, match="'who' is not one of its keys"):
        ingest(path, "--speaker-column who")


def test_every_usual_form_of_an_image_part(tmp_path, capsys):
    Image.new("RGB", (30, 20)).save(tmp_path / "a.png")
    data = base64.b64encode((tmp_path / "a.png").read_bytes()).decode()
    parts = [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        {"type": "input_image", "image_url": f"file://{tmp_path}/a.png"},
        {"type": "image", "source": {"type": "base64", "data": data}},
        {"type": "image", "path": "a.png", "text": None},
        {"type": "image"},
    ]
    look, yes = {"type": "text", "text": "Look"}, {"role": "assistant", "content": "Yes"}
    records = [{"messages": [{"role": "user", "content": [part, look]}, yes]} for part in parts]
    records[-1]["images"] = ["a.png"]
    shared = [{"from": "human", "value": "<image>\n<image>Look"}, {"from": "gpt", "value": "Yes"}]
    records.append({"conversations": shared, "images": ["a.png", "a.png"]})
    raw = ingest(write_log(tmp_path / "log.jsonl", records), TRAIN_ONLY)
    assert episodes(raw) == [["Look", "Yes"]] * 6
    sizes = {int(path.stem): Image.open(path).size for path in raw.glob("train_images/*.jpg")}
    assert sizes == dict.fromkeys(range(0, 12, 2), (30, 20))
    out, err = capsys.readouterr()
    assert "Next: mmdial extract" in out and "left out 1 image(s) after a turn's first" in err


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("https://example.invalid/a.jpg", "is not fetched"),
        ("data:image/png;base64,abcde", "not whole base64"),
        ("data:image/png;base64,abcd", "not an image"),
    ],
)
def test_an_image_that_cannot_be_had_is_named_or_left_out(tmp_path, url, message):
    content = [{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {"url": url}}]
    log = write_log(tmp_path / "log.jsonl", [{"messages": [{"role": "user", "content": content}]}])
    with pytest.raises(InputError, match=f"line 1, turn 1: .*{message}"):
        ingest(log, TRAIN_ONLY)
    assert episodes(ingest(log, TRAIN_ONLY, "--image-column ''")) == [["a"]]
