import itertools
import json
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.ingest.frames import cue_frames
from mmdial_fairseq.ingest.speech import Cue
from tests.commands import refused
from tests.ingest.helpers import TRAIN_ONLY, episodes, write_log
from tests.vision.corpora import contents, picture
from tests.vision.videos import FPS, frame_number, write_subtitles, write_video

# Each cue's middle lies halfway through a frame. The last one starts after the video's end.
CUES = [
    (0.2, 1.3, "one"),
    (1.5, 2.2, "two"),
    (8, 14.1, "three"),
    (9, 9.5, "four"),
    (23, 24, "five"),
]


@pytest.mark.parametrize(
    ("video", "subtitles", "options"),
    [
        ("film [1].mp4", "film [1].srt", {}),
        ("été.MKV", "été.en.vtt", {"options": {"x264-params": "open-gop=1:scenecut=0"}}),
        ("film.ts", "film.ass", {"start": 3, "codec": "mpeg2video", "options": {"bf": "0"}}),
        ("film.avi", "film.srt", {"codec": "mpeg4"}),
        ("film.avi", "film.srt", {"options": {"bf": "0"}}),
        ("film.3gp", "film.srt", {}),
        ("film.nut", "film.srt", {}),
        ("film.h264", "film.srt", {}),
        ("film.vob", "film.srt", {"codec": "mpeg2video"}),
        ("film.mkv", "film.srt", {"options": {"x264-params": "intra-refresh=1:scenecut=0"}}),
    ],
)
def test_each_cue_gets_its_own_frame(mmdial, tmp_path, video, subtitles, options):
    write_video(tmp_path / video, 15, **options)
    write_subtitles(tmp_path / subtitles, CUES)
    raw = tmp_path / "raw"
    picture(0).save((tmp_path / video).with_suffix(".jpg"))
    (tmp_path / video).with_suffix(".nfo").write_text("Notes on the film.\n" * 50)
    mmdial("ingest", tmp_path, raw, TRAIN_ONLY)
    assert episodes(raw) == [["one", "two"], ["three", "four"], ["five"]]
    shown = [frame_number(Image.open(raw / "train_images" / f"{turn}.jpg")) for turn in range(4)]
    assert shown == [7, 18, 110, 92]
    assert (raw / "train_images" / "without_image.txt").read_text() == "4\n"


@pytest.fixture(scope="module", params=["open-gop=1:bframes=3:b-adapt=0", "intra-refresh=1", None])
def grouped(tmp_path_factory, request):
    """H.264 of two kinds, and a DVD's stream, in which few packets have a time."""
    path = tmp_path_factory.mktemp("grouped") / ("film.mp4" if request.param else "film.mpg")
    if request.param:
        write_video(path, 10, options={"x264-params": f"{request.param}:scenecut=0"})
    else:
        write_video(path, 10, codec="mpeg2video", options={"bf": "2"})
    return path


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    path = tmp_path_factory.mktemp("film") / "film.mp4"
    write_video(path, 10)
    return path


@given(st.lists(st.integers(0, 10 * FPS - 1), min_size=1, max_size=8))
def test_skipping_between_key_frames_never_misses_a_frame(grouped, numbers):
    cues = [Cue(number / FPS - 0.01, number / FPS + 0.09, "text") for number in numbers]
    found = {index: frame_number(frame) for index, frame in cue_frames(grouped, cues)}
    assert found == dict(enumerate(numbers))


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [{}, {"hflip": True}, {"vflip": True}])
def test_a_turned_or_mirrored_video_comes_out_as_a_player_shows_it(tmp_path, degrees, mirror):
    original = picture(0, (96, 64))
    with av.open(tmp_path / "phone.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=1, width=96, height=64, pix_fmt="yuv444p")
        stream.set_display_rotation(degrees, **mirror)
        container.mux([*stream.encode(av.VideoFrame.from_image(original)), *stream.encode()])
    ((_, frame),) = cue_frames(tmp_path / "phone.mp4", [Cue(0, 0.5, "text")])
    expected = np.rot90(original, degrees // 90)
    expected = expected[:: -1 if "vflip" in mirror else 1, :: -1 if "hflip" in mirror else 1]
    assert np.abs(np.asarray(frame, float) - expected).mean() < 8


@pytest.mark.parametrize("starts", [(100, 0, 0), (0, 0, 500), (30, 28, 3)])
@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_joined_recordings_play_one_after_another(tmp_path, starts, codec):
    with (tmp_path / "film.ts").open("wb") as film:
        for part, start in enumerate(starts):
            write_video(tmp_path / "part.ts", 5, codec=codec, start=start, first=50 * part)
            film.write((tmp_path / "part.ts").read_bytes())
    numbers = [3, 49, 50, 77, 100, 140]
    cues = [Cue(number / FPS, (number + 1) / FPS, "text") for number in numbers]
    assert [frame_number(frame) for _, frame in cue_frames(tmp_path / "film.ts", cues)] == numbers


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
