"""Whatever goes wrong, no file that looks whole is left, and a rerun finishes the job."""

import errno
import itertools
import multiprocessing
import os
import shutil
import signal
from types import SimpleNamespace

import h5py
import pytest
from filelock import FileLock

from mmdial_fairseq.cli import build_app
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.features import loop
from mmdial_fairseq.features.resumable import ResumableFile
from tests.commands import words
from tests.vision.corpora import assert_same, contents, picture, write_split


@pytest.fixture
def features(mmdial, tiny):
    def extract(raw, *flags):
        mmdial("extract", raw, *tiny, "--features", *flags)
        return contents(raw / "train.features.h5")

    return extract


def extract_until_killed(argv, writes):
    """In a child process: commit after every batch, and die in the middle of a later write."""
    loop.COMMIT_SECONDS, write, calls = 0, ResumableFile.write, itertools.count()

    def dying(file, row, arrays):
        if "features" in arrays and next(calls) == writes:
            write(file, row, {name: array * 0 + 7 for name, array in arrays.items()})
            file._data.flush()
            os.kill(os.getpid(), signal.SIGKILL)
        write(file, row, arrays)

    ResumableFile.write = dying
    build_app("extract")(argv)


def test_a_run_that_is_killed_again_and_again_resumes(features, tiny, tmp_path, capsys):
    raw = write_split(tmp_path / "raw", [turn // 2 for turn in range(40)])
    expected = features(shutil.copytree(raw, tmp_path / "unbroken"))
    argv = words("extract", raw, *tiny, "--features --batch-size 2 --cpu")
    for writes in (0, 5, 8):
        child = multiprocessing.get_context("fork").Process(
            target=extract_until_killed, args=(argv, writes)
        )
        child.start()
        child.join(120)
        child.kill()
        assert child.exitcode == -signal.SIGKILL
        assert not (raw / "train.features.h5").exists()
        with (raw / "train.features.h5.journal").open("ab") as journal:
            journal.write(b"half a record")
    assert_same(features(raw), expected)
    assert "8 computed, 9 identical to another, 23 done earlier" in capsys.readouterr().out
    assert [path.name for path in raw.glob("train.features*")] == ["train.features.h5"]


def test_a_full_disk_leaves_the_earlier_file_and_a_rerun_finishes(features, tmp_path, monkeypatch):
    raw = write_split(tmp_path, range(12))
    earlier, write = features(raw), ResumableFile.write

    def filling_up(file, row, arrays):
        if row == 9:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(file, row, arrays)

    with monkeypatch.context() as patch:
        patch.setattr(ResumableFile, "write", filling_up)
        with pytest.raises(
            InputError, match=r"train.features.h5: No space .* run the command again"
        ):
            features(raw, "--image-size 32 --overwrite")
    assert_same(contents(raw / "train.features.h5"), earlier)
    expected = features(write_split(tmp_path / "unbroken", range(12)), "--image-size 32")
    assert_same(features(raw, "--image-size 32 --overwrite"), expected)


def test_too_little_room_is_refused_before_any_work(features, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match=r"No room: 1.7 kB to write .* 1.0 kB is free"):
        features(write_split(tmp_path, range(12)))
    assert not list(tmp_path.glob("*.h5*"))


def test_corrupt_images_are_named_and_only_they_are_redone(features, tmp_path, capsys):
    expected = features(write_split(tmp_path / "good", [0, 1, 1, 2, 3]))
    raw = write_split(tmp_path / "raw", [0, 1, 1, 2, 3])
    for turn, length in ((1, 700), (2, 700), (4, 0)):
        path = raw / "train_images" / f"{turn}.jpg"
        path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"(?s)1.jpg: .*truncated.*2.jpg.*4.jpg: not an image"):
        features(raw)
    assert not (raw / "train.features.h5").exists()
    for turn in (1, 2, 4):
        shutil.copy(tmp_path / "good" / "train_images" / f"{turn}.jpg", raw / "train_images")
    assert_same(features(raw), expected)
    assert "2 computed, 1 identical to another, 2 done earlier" in capsys.readouterr().out


def test_an_image_replaced_between_two_runs_is_redone(features, tmp_path):
    raw = write_split(tmp_path / "raw", [0, 2, 4])
    (raw / "train_images" / "2.jpg").write_bytes(b"")
    with pytest.raises(InputError):
        features(raw)
    for turn, seed in ((0, 6), (2, 0)):
        picture(seed).save(raw / "train_images" / f"{turn}.jpg")
    assert_same(features(raw), features(write_split(tmp_path / "fresh", [6, 2, 0])))


def test_missing_images_are_refused_unless_they_are_to_be_zeros(features, tmp_path):
    raw = write_split(tmp_path, [0, None, 2, 3])
    with pytest.raises(InputError, match=r"lacks 1 image.*1.jpg.*--skip-bad"):
        features(raw)
    (raw / "train_images" / "3.jpg").write_text("<html>404</html>")
    assert features(raw, "--skip-bad")["features"].any(1).tolist() == [True, False, True, False]


def test_images_counted_from_one_are_refused(features, tmp_path):
    folder = write_split(tmp_path, [0, 1, 2]) / "train_images"
    (folder / "0.jpg").rename(folder / "3.jpg")
    with pytest.raises(InputError, match=r"3.jpg has no turn.*counted from 0"):
        features(tmp_path, "--skip-bad")


def test_a_finished_file_is_replaced_only_on_request(features, tmp_path, capsys):
    raw = write_split(tmp_path, [0, 1])
    first = features(raw)
    features(raw)
    assert "already done" in capsys.readouterr().out
    with pytest.raises(InputError, match="--overwrite"):
        features(raw, "--image-size 32")
    picture(5).save(raw / "train_images" / "0.jpg")
    with pytest.raises(InputError, match="--overwrite"):
        features(raw)
    changed = features(raw, "--overwrite")["features"] != first["features"]
    assert changed.any(1).tolist() == [True, False]


@pytest.mark.parametrize("copy", [shutil.copy2, shutil.copyfile], ids=["cp -a", "cp -r"])
def test_an_untouched_copy_is_done_and_an_image_of_the_same_size_is_noticed(
    features, tmp_path, capsys, copy
):
    raw = write_split(tmp_path / "raw", [None] * 3)
    for turn in range(3):
        picture(turn).save(raw / "train_images" / f"{turn}.bmp")
    features(raw)
    copied = shutil.copytree(raw, tmp_path / "copy", copy_function=copy)
    os.utime(copied / "train.features.h5", (0, 0))  # whichever was copied first
    features(copied)
    assert "already done" in capsys.readouterr().out
    picture(9).save(copied / "train_images/1.bmp")
    (copied / "train.features.h5").touch()
    with pytest.raises(InputError, match="made from other images"):
        features(copied)


def test_a_copy_of_an_unfinished_run_resumes(features, tmp_path, capsys):
    raw = write_split(tmp_path / "raw", [0, 1, 2])
    (raw / "train_images/2.jpg").write_bytes(b"")
    with pytest.raises(InputError):
        features(raw)
    features(shutil.copytree(raw, tmp_path / "copy", copy_function=shutil.copyfile), "--skip-bad")
    assert "2 done earlier" in capsys.readouterr().out


def test_a_run_begun_without_image_digests_is_finished(features, tmp_path, capsys):
    raw = write_split(tmp_path, [0, 1, 2])
    (raw / "train_images/2.jpg").write_bytes(b"")
    with pytest.raises(InputError):
        features(raw)
    with h5py.File(raw / "train.features.h5.partial", "a") as file:
        del file["image_digest"]
    picture(2).save(raw / "train_images/2.jpg")
    assert features(raw)["features"].any(1).all()
    features(raw)
    assert "already done" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["train.features.h5", "train.features.h5.partial"])
def test_overwrite_spares_features_of_the_users_own(features, tmp_path, name):
    with h5py.File(tmp_path / name, "w") as file:
        file["features"] = [[7.0]]
    with pytest.raises(InputError, match=f"{name} exists, and is not"):
        features(write_split(tmp_path, [0]), "--overwrite")
    assert contents(tmp_path / name)["features"] == [[7.0]]


def test_two_runs_cannot_write_one_file(features, tmp_path):
    raw = write_split(tmp_path, [0])
    with FileLock(raw / ".train.features.h5.lock"), pytest.raises(InputError, match="Another"):
        features(raw)


def test_another_folder_of_as_many_images_is_not_taken_for_done(mmdial, tiny, tmp_path):
    def extract(folder, *flags):
        mmdial("extract", folder / "train_images", *tiny, "--out", tmp_path / "a.h5", *flags)

    first, second = write_split(tmp_path / "1", [0, 1]), write_split(tmp_path / "2", [2, 3])
    extract(first, "--features --num-shards 2 --shard-id 0")
    with pytest.raises(InputError, match=r"shard0of2 was made with other settings or images"):
        extract(second, "--features --num-shards 2 --shard-id 1")
    extract(first, "--features")
    with pytest.raises(InputError, match="made from other images"):
        extract(second, "--features")


def test_the_users_own_captions_are_not_replaced(mmdial, tiny, tmp_path):
    own = tmp_path / "val.captions.json"
    own.write_text('{"data": []}')
    images = write_split(tmp_path, [0]) / "train_images"
    with pytest.raises(InputError, match=r"val\.captions\.json exists"):
        mmdial("extract", images, *tiny, "--overwrite --captions --out", tmp_path / "val.h5")
    assert own.read_text() == '{"data": []}'


def test_corrected_captions_stay_until_their_features_are_replaced(mmdial, tiny, tmp_path):
    images, captions = write_split(tmp_path, [0]) / "train_images", tmp_path / "val.captions.json"
    command = ("extract", images, *tiny, "--captions --out", tmp_path / "val.h5")
    mmdial(*command)
    captions.write_text(captions.read_text().replace('["', '["corrected ", "'))
    mmdial(*command)
    assert "corrected" in captions.read_text()
    mmdial(*command, "--max-captions 1 --overwrite")
    assert "corrected" not in captions.read_text()


def test_a_file_of_0_1_0_has_no_digest_and_counts_as_done(features, tmp_path, capsys):
    features(write_split(tmp_path, [0, 1]))
    with h5py.File(tmp_path / "train.features.h5", "a") as file:
        del file.attrs["images"]
    features(tmp_path)
    assert "already done" in capsys.readouterr().out
