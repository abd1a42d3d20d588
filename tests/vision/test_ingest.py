import itertools
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.ingest.frames import cue_frames
from mmdial_fairseq.ingest.subtitles import Cue, read_cues
from tests.commands import refused
from tests.vision.corpora import contents, picture
from tests.vision.videos import FPS, frame_number, write_subtitles, write_video

TRAIN_ONLY = "--valid 0 --test 0"
# Each cue's middle lies halfway through a frame. The last one starts after the video's end.
CUES = [
    (0.2, 1.3, "one"),
    (1.5, 2.2, "two"),
    (8, 14.1, "three"),
    (9, 9.5, "four"),
    (23, 24, "five"),
]


def episodes(raw, split="train"):
    turns = (raw / f"{split}.origin.txt").read_text("utf-8").split("\n")
    lines = (raw / f"{split}.dialogue.jsonl").read_text().splitlines()
    return [[turns[turn] for turn in json.loads(line)] for line in lines]


def write_log(path, conversations):
    path.write_text("".join(json.dumps(line) + "\n" for line in conversations))
    return path


@pytest.mark.parametrize(
    ("video", "subtitles", "options"),
    [
        ("film [1].mp4", "film [1].srt", {}),
        ("été.MKV", "été.en.vtt", {"options": {"x264-params": "open-gop=1:scenecut=0"}}),
        ("film.ts", "film.ass", {"start": 3, "codec": "mpeg2video", "options": {"bf": "0"}}),
        ("film.avi", "film.srt", {"codec": "mpeg4"}),
    ],
)
def test_each_cue_gets_its_own_frame(mmdial, tmp_path, video, subtitles, options):
    write_video(tmp_path / video, 15, **options)
    write_subtitles(tmp_path / subtitles, CUES)
    raw = tmp_path / "raw"
    mmdial("ingest", tmp_path / video, raw, TRAIN_ONLY)
    assert episodes(raw) == [["one", "two"], ["three", "four"], ["five"]]
    shown = [frame_number(Image.open(raw / "train_images" / f"{turn}.jpg")) for turn in range(4)]
    assert shown == [7, 18, 110, 92]
    assert (raw / "train_images" / "without_image.txt").read_text() == "4\n"


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    path = tmp_path_factory.mktemp("film") / "film.mp4"
    write_video(path, 10, options={"x264-params": "open-gop=1:scenecut=0:bframes=3:b-adapt=0"})
    return path


@given(st.lists(st.integers(0, 10 * FPS - 1), min_size=1, max_size=8))
def test_skipping_between_key_frames_never_misses_a_frame(film, numbers):
    cues = [Cue(number / FPS - 0.01, number / FPS + 0.09, "text") for number in numbers]
    found = {index: frame_number(frame) for index, frame in cue_frames(film, cues)}
    assert found == dict(enumerate(numbers))


def test_a_phone_video_comes_out_upright(tmp_path):
    write_video(tmp_path / "phone.mp4", 2, rotation=90)
    ((_, frame),) = cue_frames(tmp_path / "phone.mp4", [Cue(1, 1.3, "text")])
    assert frame.size == (96, 160)
    assert frame_number(frame.rotate(-90, expand=True)) == 11


SRT = """1
00:00:01,000 --> 00:00:02,000
{\\an8}<i>Café</i> <font color="red">&amp; tea,</font>
please

2
00:00:03,000 --> 00:00:04,000
2 < 3
"""
VTT = """WEBVTT

STYLE
::cue { color: red }

opening
00:01.000 --> 00:02.000 align:start
<v Ann>Café &amp; <c.loud>tea,</c>
please

NOTE not speech

second cue
00:03.000 --> 00:04.000
2 &lt; 3
"""
SCROLLING = """WEBVTT

00:01.000 --> 00:02.000
\x20
Café<00:00:01.200><c> &amp;</c><00:00:01.500><c> tea, please</c>

00:02.000 --> 00:02.010
Café &amp; tea, please
\x20

00:03.000 --> 00:04.000
Café &amp; tea, please
2<00:00:03.200><c> &lt; 3</c>
"""
ASS = """[Script Info]
ScriptType: v4.00+

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,2 < 3
Dialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,{\\b1}Café{\\b0} & tea,\\Nplease
Dialogue: 1,0:00:01.00,0:00:02.00,Default,,0,0,0,,{\\blur3}Café & tea,\\Nplease
Comment: 0,0:00:02.00,0:00:03.00,Default,,0,0,0,,not speech
Dialogue: 0,0:00:02.00,0:00:03.00,Default,,0,0,0,,{\\p1}m 0 0 l 100 0 100 100{\\p0}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
@pytest.mark.parametrize(
    ("suffix", "text"),
    [(".srt", SRT), (".vtt", VTT), (".VTT", SCROLLING), (".ass", ASS)],
    ids=["srt", "vtt", "scrolling", "ass"],
)
def test_only_the_speech_is_kept_however_the_file_was_saved(tmp_path, suffix, text, encoding):
    path = tmp_path / f"film{suffix}"
    path.write_text(text, encoding, newline="\n" if encoding == "utf-8" else "\r\n")
    assert read_cues(path) == [Cue(1, 2, "Café & tea, please"), Cue(3, 4, "2 < 3")]


def test_splits_keep_videos_whole_or_episodes_whole(mmdial, film, tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.mp4").write_bytes(film.read_bytes())
        write_subtitles(tmp_path / f"{name}.srt", [(t, t + 0.5, name) for t in range(0, 10, 2)])
    for unit, sizes in (("video", [5, 5, 5]), ("episode", [11, 2, 2])):
        mmdial("ingest", tmp_path, tmp_path / unit, "--pause 1 --split-by", unit)
        splits = [episodes(tmp_path / unit, split) for split in ("train", "valid", "test")]
        assert list(map(len, splits)) == sizes
        assert len({turn for (turn,) in splits[0]}) == (1 if unit == "video" else 3)


def test_a_chat_log_may_share_images_or_have_none(mmdial, tiny, tmp_path):
    picture(0).save(tmp_path / "a.png")
    picture(1).save(tmp_path / "b.jpg")
    conversations = [
        [
            {"text": "look\nhere", "image": "a.png"},
            {"text": "\x1b[32mnice\0"},
            {"text": "", "image": None},
        ],
        {"image": "b.jpg", "turns": [{"text": "this"}, {"text": "and this", "image": "a.png"}]},
    ]
    raw = tmp_path / "raw"
    mmdial("ingest", write_log(tmp_path / "log.jsonl", conversations), raw, TRAIN_ONLY)
    assert episodes(raw) == [["look here", "nice", ""], ["this", "and this"]]
    mmdial("extract", raw, *tiny, "--features")
    rows = contents(raw / "train.features.h5")["features"]
    assert rows.any(1).tolist() == [True, False, False, True, True]
    assert (rows[0] == rows[4]).all()
    assert (rows[0] != rows[3]).any()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ({"messages": []}, "line 2: expected a list of turns"),
        ([{"text": "a"}, {"txt": "b"}], 'line 2, turn 2: expected an object with a "text"'),
        ([{"text": "a", "image": "gone.jpg"}], "line 2, turn 1: no file .*gone.jpg"),
        ([{"text": "a", "image": "log.jsonl"}], "log.jsonl: not an image"),
    ],
)
def test_a_bad_log_is_explained_and_the_earlier_corpus_survives(mmdial, tmp_path, line, message):
    log, raw = tmp_path / "log.jsonl", tmp_path / "raw"
    mmdial("ingest", write_log(log, [[{"text": "earlier"}]]), raw, TRAIN_ONLY)
    with pytest.raises(InputError, match=message):
        mmdial("ingest", write_log(log, [[{"text": "a"}], line]), raw, TRAIN_ONLY, "--overwrite")
    assert episodes(raw) == [["earlier"]]


@pytest.fixture
def album(tmp_path):
    """A chat log of ten conversations. The last turn of each has no picture."""
    for seed in range(10):
        picture(seed).save(tmp_path / f"{seed}.png")
    turns = [
        [{"text": f"see {seed}", "image": f"{seed}.png"}, {"text": "oh"}] for seed in range(10)
    ]
    return write_log(tmp_path / "log.jsonl", turns)


def names_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("[!.]*") if path.is_file()}


def test_overwriting_must_be_asked_for_and_removes_only_what_mmdial_wrote(
    mmdial, tiny, album, tmp_path
):
    raw = tmp_path / "raw"
    mmdial("ingest", album, raw)
    mmdial("extract", raw, *tiny, "--features")
    mmdial("extract", raw, *tiny, "--features --name half --num-shards 2")
    own = {"train.origin.txt.bak", "train.origin.de.txt", "valid.dialogue.jsonl.old", "notes.txt"}
    own |= {"train.features.h5.bak", "train_images/notes.txt", "test_images/cover.jpg"}
    for name in own:
        (raw / name).write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        mmdial("ingest", album, raw)
    with pytest.raises(InputError, match="holds other files"):
        mmdial("ingest", album, tmp_path, "--overwrite")
    mmdial("ingest", album, raw, TRAIN_ONLY, "--overwrite")
    mmdial("ingest", album, tmp_path / "fresh", TRAIN_ONLY)
    assert names_in(raw) == names_in(tmp_path / "fresh") | own
    assert {(raw / name).read_text() for name in own} == {"mine"}


@pytest.mark.parametrize(
    "name",
    [
        "train.features.npy",
        "train.objects.mine.h5",
        "train_images/1.jpg",
        "train_images/20.jpg",
        "test.origin.txt",
    ],
)
def test_a_users_file_that_overwriting_would_replace_or_misapply_stops_it(
    mmdial, album, tmp_path, name
):
    raw = tmp_path / "raw"
    mmdial("ingest", album, raw, TRAIN_ONLY)
    (raw / name).write_text("mine")
    before = names_in(raw)
    with pytest.raises(InputError, match=f"{name} was not written by mmdial"):
        mmdial("ingest", album, raw, "--overwrite")
    assert names_in(raw) == before and (raw / name).read_text() == "mine"


def test_overwriting_that_is_interrupted_can_be_run_again(mmdial, album, tmp_path, monkeypatch):
    mmdial("ingest", album, tmp_path / "fresh", "--seed 2")
    unlink = Path.unlink
    for step in range(0, 24, 3):
        raw, calls = tmp_path / f"raw{step}", itertools.count()
        mmdial("ingest", album, raw)

        def failing(path, step=step, calls=calls, **flags):
            if next(calls) == step:
                raise OSError("interrupted")
            unlink(path, **flags)

        with monkeypatch.context() as patch, pytest.raises(OSError, match="interrupted"):
            patch.setattr(Path, "unlink", failing)
            mmdial("ingest", album, raw, "--seed 2 --overwrite")
        mmdial("ingest", album, raw, "--seed 2 --overwrite")
        assert names_in(raw) == names_in(tmp_path / "fresh")


def test_features_of_another_division_or_split_are_refused(mmdial, tiny, album, tmp_path):
    raw, data = tmp_path / "raw", tmp_path / "data"
    mmdial("ingest", album, raw)
    mmdial("extract", raw, *tiny, "--features")
    mmdial("prepare openvidial", raw, data)
    mmdial("check", data)
    mmdial("ingest", album, raw, "--overwrite --seed 2")
    mmdial("extract", raw, *tiny, "--features")
    with pytest.raises(InputError, match="not the file that DATA was prepared with"):
        mmdial("check", data)
    (raw / "valid.features.h5").replace(raw / "test.features.h5")
    with pytest.raises(InputError, match=r"test.features.h5 was extracted from another image"):
        mmdial("prepare openvidial", raw, data, "--overwrite")


def test_a_video_that_ends_before_most_of_its_cues_is_refused(film):
    with pytest.raises(InputError, match="ends before 2 of its 3 cues"):
        list(cue_frames(film, [Cue(start, start + 1, "text") for start in (1, 20, 30)]))


def test_a_video_needs_one_set_of_subtitles_and_must_play(tmp_path):
    video, raw = tmp_path / "film.mp4", tmp_path / "raw"
    video.write_bytes(b"not a video")
    assert "Put film.srt" in refused("mmdial ingest", video, raw)
    for language in ("en", "fr"):
        write_subtitles(tmp_path / f"film.{language}.srt", CUES)
    assert "--language" in refused("mmdial ingest", video, raw)
    assert "film.mp4: Invalid data" in refused("mmdial ingest", video, raw, "--language fr")
    assert not raw.exists()


@pytest.mark.parametrize(
    "rest", ["00:03,000 --> 00:00:04,000\ntwo", "00:00:03 --> 00:00:04\ntwo", "00:00:0"]
)
def test_a_broken_time_is_not_taken_for_speech(tmp_path, rest):
    path = tmp_path / "film.srt"
    path.write_text(f"1\n00:00:01,000 --> 00:00:02,000\n10:30\n\n2\n{rest}")
    with pytest.raises(InputError, match=r"film\.srt, line 6: expected two whole times"):
        read_cues(path)


def test_logs_named_for_splits_keep_them_and_a_photo_is_stored_once(mmdial, tmp_path):
    logs, raw = tmp_path / "logs", tmp_path / "raw"
    logs.mkdir()
    picture(0).save(logs / "a.jpg")
    for name in ("train", "Dev", "unseen"):
        turns = [{"text": name, "image": "a.jpg"}, {"text": "Yes.", "image": "a.jpg"}]
        (logs / f"{name}.jsonl").write_text(json.dumps(turns))

    mmdial("ingest", logs, raw)

    texts = {path.name: path.read_text().split()[0] for path in raw.glob("*.origin.txt")}
    assert texts == {
        "train.origin.txt": "train",
        "valid.origin.txt": "Dev",
        "unseen.origin.txt": "unseen",
    }
    assert [path.stat().st_nlink for path in raw.glob("*_images/*.jpg")] == [6] * 6

    mmdial("ingest", logs, raw, "--overwrite --split-by episode")
    assert not list(raw.glob("unseen*")) and (raw / "test.origin.txt").exists()


def test_speakers_are_kept_and_go_with_their_corpus(mmdial, tmp_path):
    log, raw = tmp_path / "log.jsonl", tmp_path / "raw"
    turns = [{"text": "a", "speaker": "Ann\n"}, {"text": "b"}, {"text": "c", "speaker": 0}]
    mmdial("ingest", write_log(log, [turns]), raw, TRAIN_ONLY)
    assert (raw / "train.speakers.txt").read_text() == "Ann\n\n0\n"
    mmdial("ingest", write_log(log, [[{"text": "a"}]]), raw, TRAIN_ONLY, "--overwrite")
    assert not (raw / "train.speakers.txt").exists()
