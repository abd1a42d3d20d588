"""Preparing into a directory that is there already: again, at the same time, or after damage."""

import json
import shutil

import h5py
import pytest

from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.visdial.corpus import load_corpus
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.visdial.check import report
from tests.commands import ROOT, refused, run_all, words
from tests.faults import files_of
from tests.visdial.uneven import build, make_dialogs, prepare, whole_batch, write_files


def test_adding_a_feature_set_keeps_the_captions_and_annotations(tmp_path):
    data = prepare(tmp_path, make_dialogs())
    before = files_of(data / "train.dialogs")
    prepare(tmp_path, make_dialogs(), feature_set="other", captions=None, dense=None)
    assert files_of(data / "train.dialogs") == before
    assert list(Manifest.load(data).splits["train"].features) == ["default", "other"]
    assert len(whole_batch(build(data)[0])["id"]) == 18


def test_other_dialogs_inherit_nothing_that_is_not_theirs(tmp_path):
    prepare(tmp_path, make_dialogs())
    prepare(tmp_path, make_dialogs(3), "valid", copy_features=True)
    lacking = dict.fromkeys(("features", "captions", "dense"))
    data = prepare(tmp_path, make_dialogs(5), "valid", **lacking)
    split = Manifest.load(data).splits["valid"]
    assert (split.features, split.extra, split.counts["annotated rounds"]) == ({}, {}, 0)


def test_built_options_change_only_on_request(tmp_path):
    dialogs = make_dialogs()
    for turn in (turn for dialog in dialogs for turn in dialog["rounds"]):
        turn["options"] = []

    def options(**flags):
        manifest = Manifest.load(prepare(tmp_path, dialogs, dense=None, **flags))
        return load_corpus(manifest, "train").dialogs.options.values.tolist()

    first = options(seed=5, options=4)
    assert options() == options(seed=5, options=4) == first
    with pytest.raises(InputError, match="other built options"):
        options(seed=6, options=4)
    prepare(tmp_path, make_dialogs(), "valid")
    assert options(seed=6, options=4, overwrite=True, captions=None) != first
    assert list(Manifest.load(tmp_path / "data").splits) == ["train", "valid"]


def test_splits_prepared_at_the_same_time_into_a_new_directory_all_arrive(tmp_path):
    data, files = tmp_path / "data", write_files(tmp_path / "raw", make_dialogs())
    command = ("mmdial prepare visdial", files["dialogs"], data, "--features", files["features"])
    flags = ("--copy-features --tokenizer-from", ROOT / "tests/stored/visdial/dualvd.pt")
    results = run_all([words(*command, *flags, "--split", name) for name in "abcd"])
    assert [result.code for result in results] == [0] * 4
    assert set(Manifest.load(data).splits) == set("abcd")


def test_the_users_files_in_data_are_neither_removed_nor_replaced(tmp_path):
    data = prepare(tmp_path, make_dialogs(), copy_features=True)
    own = ["train.dialogs/mine.npy", "train.default.features/notes.txt", "glove.npy"]
    for name in own:
        (data / name).write_text("mine")
    prepare(tmp_path, make_dialogs(seed=2), copy_features=True, overwrite=True)
    assert len(whole_batch(build(data)[0])["id"]) == 18
    with pytest.raises(InputError, match=r"glove\.npy would be replaced"):
        prepare(tmp_path, make_dialogs(seed=2), glove=tmp_path / "train/elmo.json", overwrite=True)
    assert [(data / name).read_text() for name in own] == ["mine"] * 3


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        ("reorder", "not the file that DATA was prepared with"),
        ("copy", "a copy of those of split 'train'"),
        ("zero", "split 'valid' are all zeros"),
    ],
)
def test_regions_that_are_not_the_splits_own_are_refused(tmp_path, spoil, message):
    prepare(tmp_path, make_dialogs())
    dialogs = make_dialogs(seed=0 if spoil == "copy" else 1)
    for dialog in dialogs:
        dialog["image_id"] += 1
        dialog["objects"] *= spoil != "zero"
    data = prepare(tmp_path, dialogs, "valid")
    if spoil == "reorder":
        with h5py.File(tmp_path / "valid/regions.h5", "r+") as file:
            file["image_id"][:] = file["image_id"][:][::-1]
    assert message in refused("mmdial check", data)
    task, _ = build(data)
    task.load_dataset("train")
    with pytest.raises(InputError, match=message):
        task.load_dataset("valid")


def test_damage_to_any_file_is_found_and_the_advised_cure_works(tmp_path):
    data = prepare(tmp_path, make_dialogs())
    paths = [path for path in sorted(data.rglob("[!.]*")) if path.is_file()]
    assert len(paths) > 15
    for path in paths:
        whole = path.read_bytes()
        path.write_bytes(whole[:-4] + bytes(byte ^ 1 for byte in whole[-4:]))
        with pytest.raises(InputError, match="`mmdial prepare") as error:
            list(report(Manifest.load(data), everything=False))
        prepare(tmp_path, make_dialogs(), overwrite="--overwrite" in str(error.value))
        assert path.read_bytes() == whole


def test_regions_from_another_backbone_are_refused(tmp_path):
    def made_by(backbone):
        with h5py.File(files["features"], "a") as file:
            file.attrs["extractor"] = json.dumps({"name": "detr", "backbone": backbone})

    files = write_files(tmp_path / "raw", make_dialogs())
    made_by("resnet")
    data = prepare(tmp_path, make_dialogs(), features=files["features"])
    task, _ = build(data)
    made_by("vit")
    assert "made with --backbone vit, but with --backbone resnet" in refused("mmdial check", data)
    prepare(tmp_path, make_dialogs(), features=files["features"])
    task.inputs.manifest = Manifest.load(data)
    with pytest.raises(InputError, match="vit, but the model was trained on --backbone resnet"):
        task.load_dataset("train")


def test_overwriting_spares_the_other_tasks_directory(tmp_path):
    data = shutil.copytree(ROOT / "tests/stored/openvidial/data", tmp_path / "data")
    before = files_of(data)
    with pytest.raises(InputError, match="prepared for --task openvidial"):
        prepare(tmp_path, make_dialogs(), overwrite=True)
    assert files_of(data) == before
