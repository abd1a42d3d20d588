"""A split's features must be its own, and the ones that DATA was prepared with."""

import json
import shutil
import zlib

import h5py
import numpy as np
import pytest

from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.data.openvidial.directory import by_position, load_turns, open_directory
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.openvidial.corpus import prepare_openvidial
from tests.commands import ROOT, refused, run
from tests.openvidial.helpers import GENERATE, TRAIN, arch_flags, write_raw

MODEL = ROOT / "tests/stored/openvidial/coarse_visual.pt"
SIZES = {"train": 40, "valid": 8, "test": 8}
REPLACED = "it is not the file that DATA was prepared with"


def random_rows(count, width=32, seed=0):
    return np.random.default_rng(seed).normal(size=(count, width)).astype(np.float32)


def write_split(raw, split, features, topic=None):
    lines = [f"turn {id} of {topic or split}" for id in range(len(features))]
    write_raw(raw, lines, np.arange(len(lines)).reshape(-1, 4)[::-1].tolist(), split)
    np.save(raw / f"{split}.features.npy", features)


@pytest.fixture
def raw(tmp_path):
    for seed, (split, size) in enumerate(SIZES.items()):
        write_split(tmp_path / "raw", split, random_rows(size, seed=seed))
    return tmp_path / "raw"


def prepare(raw, **flags):
    return prepare_openvidial(raw, raw.parent / "data", tokenizer_from=MODEL, **flags).directory


def features(data, split):
    """By turn id, as training and generation read them."""
    manifest = open_directory(data)
    turns, files = load_turns(manifest, split), manifest.split(split).features["default"]
    for file in files.values():
        file.verify()
    (store,) = by_position(manifest, split, files, turns).values()
    return store.read(turns.ids.argsort())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        ("replace", f"valid.features.npy: {REPLACED}"),
        ("copy", "valid.features.npy: its rows are a copy of those of split 'train'"),
        ("zero", "valid.features.npy: the rows of split 'valid' are all zeros"),
    ],
)
def test_every_command_that_reads_wrong_features_refuses_them(raw, tmp_path, spoil, message):
    if spoil != "replace":
        write_split(raw, "valid", random_rows(8) * (spoil == "copy"))
    data = prepare(raw)
    if spoil == "replace":
        shutil.copy(raw / "test.features.npy", raw / "valid.features.npy")
    training = ("fairseq-train", data, TRAIN, "--max-update 1 --save-dir", tmp_path / "model")
    generating = ("fairseq-generate", data, GENERATE, "--path", MODEL)
    assert message in refused("mmdial check", data)
    assert message in refused(*training, arch_flags("coarse_visual"))
    assert message in refused(*generating, "--gen-subset valid")
    run(*generating, "--gen-subset test")
    run(*training, arch_flags("no_visual"))


def test_a_replaced_file_is_accepted_only_by_preparing_its_own_split_again(raw, tmp_path):
    data, new = prepare(raw), random_rows(8, seed=9)
    np.save(raw / "valid.features.npy", new)
    write_split(tmp_path / "more", "extra", random_rows(4, seed=8))
    prepare(tmp_path / "more")
    with pytest.raises(InputError, match=REPLACED):
        features(data, "valid")
    np.testing.assert_array_equal(features(prepare(raw), "valid"), new)


@pytest.mark.parametrize("copy", [False, True])
def test_a_plain_copy_of_everything_stays_valid(raw, tmp_path, tmp_path_factory, copy):
    expected = features(prepare(raw, copy=copy), "test")
    moved = tmp_path_factory.mktemp("moved")
    shutil.copytree(tmp_path, moved, copy_function=shutil.copyfile, dirs_exist_ok=True)
    shutil.rmtree(raw)
    np.testing.assert_array_equal(features(moved / "data", "test"), expected)


def test_a_copy_in_data_and_a_mask_are_known_too(raw):
    (raw / "test.features.npy").unlink()
    random_rows(8 * 2, seed=5).tofile(raw / "test.objects.mmap")
    np.ones((8, 2), bool).tofile(raw / "test.objects_mask.mmap")
    data = prepare(raw)
    np.eye(8, 2, dtype=bool).tofile(raw / "test.objects_mask.mmap")
    with pytest.raises(InputError, match=REPLACED):
        features(data, "test")

    write_split(raw, "extra", random_rows(8, seed=6))
    prepare(raw, copy=True)
    shutil.copy(data / "extra.default.features.fp16", data / "valid.default.features.fp16")
    with pytest.raises(InputError, match=REPLACED):
        features(data, "valid")


def test_a_manifest_with_samples_for_fingerprints_notices_a_replaced_file(raw):
    data, path = prepare(raw), raw / "valid.features.npy"
    stored, content = json.loads((data / "manifest.json").read_text()), path.read_bytes()
    del stored["splits"]["valid"]["features"]["default"]["features"]["fingerprint"]
    quarters = b"".join(content[len(content) * quarter // 4 :] for quarter in range(4))
    stored["samples"] = {str(path): zlib.crc32(quarters)}
    (data / "manifest.json").write_text(json.dumps(stored))
    np.testing.assert_array_equal(features(data, "valid"), np.load(path))
    shutil.copy(raw / "test.features.npy", path)
    with pytest.raises(InputError, match=REPLACED):
        features(data, "valid")


def test_a_huge_file_is_known_by_a_sample_of_its_rows_and_all_of_its_ids(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        rows = file.create_dataset("features", (100_000, 20, 2048), np.float32)
        rows[0] = rows[-1] = 1  # 16 GB, and nearly all of it a hole
        file["image_id"] = np.arange(100_000)
    huge = FeatureFile.open(tmp_path / "huge.h5").fingerprinted()
    huge.verify()
    for name, place in {"features": slice(50_000, 50_500), "image_id": 77_777}.items():
        with h5py.File(huge.path, "r+") as file:
            file[name][place] = 2
        with pytest.raises(InputError, match=REPLACED):
            huge.verify()
        huge = huge.fingerprinted()


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize(
    ("ids", "order"),
    [
        ([3, 0, 1, 2, 7, 6, 5, 4], [1, 2, 3, 0, 7, 6, 5, 4]),
        (list("41238765"), [1, 2, 3, 0, 7, 6, 5, 4]),
        ([90, 12, 12, 7, 55, 3, 8, 1], range(8)),  # of pictures, not of turns
        (list("hgfedcba"), range(8)),
    ],
)
def test_image_id_gives_the_rows_order_if_it_numbers_the_turns(raw, ids, order, copy):
    (raw / "test.features.npy").unlink()
    with h5py.File(raw / "test.features.h5", "w") as file:
        file["features"] = rows = random_rows(8, seed=3).astype(np.float16)
        file["image_id"] = ids
    np.testing.assert_array_equal(features(prepare(raw, copy=copy), "test"), rows[list(order)])


@pytest.mark.parametrize(
    ("size", "taken"),
    [
        (40, slice(13, 21)),
        (40, [30, 2, 17, 5, 9, 11, 0, 23]),
        (20_000, slice(8)),
        (20_000, slice(-8, None)),
    ],
)
def test_rows_cut_from_another_split_are_refused(raw, size, taken):
    write_split(raw, "train", train := random_rows(size))
    write_split(raw, "test", train[taken])
    data = prepare(raw)
    with pytest.raises(InputError, match="a copy of those of split 'train'"):
        features(data, "test")
    np.testing.assert_array_equal(features(data, "train"), train)


def test_splits_may_share_pictures_or_dialogs_and_a_translation_may_share_rows(raw):
    pictures, chance = random_rows(6), np.random.default_rng(0)
    write_split(raw, "train", train := pictures[chance.integers(6, size=40)])
    write_split(raw, "test", test := pictures[[0, 0, 1, 2, 3, 4, 5, 5]])
    write_split(raw, "valid", train[:16], topic="train")
    write_split(raw, "test_de", test)
    printed = run("mmdial check", prepare(raw)).out
    assert "rows of features (default) in both train and test: 6" in printed
    assert '4 turns, from line 13 of train and line 13 of valid: "turn 12 of train"' in printed


def test_splits_from_different_extractors_are_refused(raw):
    for split, network in {"train": "resnet", "valid": "vit"}.items():
        with h5py.File(raw / f"{split}.features.b.h5", "w") as file:
            file["features"] = np.load(raw / f"{split}.features.npy")
            file.attrs["extractor"] = network
    with pytest.raises(InputError, match=r"come from vit, but those of train\S+ from resnet"):
        prepare(raw)
