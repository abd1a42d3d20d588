import json
import shutil

import h5py
import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmdial_fairseq import errors as extra
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.modules.relations import pool_boxes
from tests.vision.corpora import assert_same, contents, picture, write_split
from tests.vision.tiny_models import WIDTH, WORDS


def plain_input(path, size):
    image = Image.open(path).resize((size, size), Image.Resampling.BILINEAR)
    pixels = torchvision.transforms.functional.to_tensor(image)
    normalize = torchvision.transforms.functional.normalize
    return normalize(pixels, timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)[None]


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "vacances d'été"
    folder.mkdir()
    for image_id, suffix in ((42, "jpg"), (7, "JPG"), (185565, "png")):
        picture(image_id).save(folder / f"COCO_val2014_{image_id:012}.{suffix}")
    (folder / "._COCO_val2014_000000000042.jpg").write_bytes(b"left by macOS")
    return folder


@torch.no_grad()
def test_rows_equal_the_libraries_own_results_one_image_at_a_time(mmdial, tiny, models, tmp_path):
    raw = write_split(tmp_path, [0, 1, 2, 3, 4])
    mmdial("extract", raw, *tiny, "--batch-size 3 --min-score 0")
    whole, regions = contents(raw / "train.features.h5"), contents(raw / "train.objects.h5")
    backbone = timm.create_model(f"local-dir:{models / 'backbone'}", True, num_classes=0).eval()
    detector = transformers.pipeline("object-detection", str(models / "detector"), device="cpu")
    for turn in range(5):
        path = raw / "train_images" / f"{turn}.jpg"
        expected = backbone(plain_input(path, 64))[0]
        np.testing.assert_allclose(whole["features"][turn], expected, atol=2e-3, rtol=2e-3)

        size = np.array(Image.open(path).size * 2)
        found = sorted(detector(str(path), threshold=0), key=lambda one: -one["score"])[:4]
        boxes = np.array([list(one["box"].values()) for one in found]).clip(0, size)
        assert (regions["image_w"][turn], regions["image_h"][turn]) == tuple(size[:2])
        assert regions["labels"][turn].tolist() == [one["label"].encode() for one in found]
        np.testing.assert_allclose(regions["boxes"][turn], boxes, atol=1)
        grid = backbone.forward_features(plain_input(path, 96))[0].permute(1, 2, 0)
        expected = pool_boxes(grid, torch.tensor(regions["boxes"][turn] / size))
        np.testing.assert_allclose(regions["features"][turn], expected, atol=2e-3, rtol=2e-3)


@given(st.lists(st.integers(0, 12), min_size=4, max_size=4, unique=True))
def test_a_box_takes_the_mean_of_the_map_under_it(edges):
    (x1, x2), (y1, y2) = sorted(edges[:2]), sorted(edges[2:])
    grid = torch.randn(3, 4, 5, generator=torch.Generator().manual_seed(0))
    fine = grid.repeat_interleave(4, 0).repeat_interleave(3, 1)
    pooled = pool_boxes(grid, torch.tensor([[x1, y1, x2, y2], [12, 12, 12, 12]]) / 12)
    torch.testing.assert_close(pooled[0], fine[y1:y2, x1:x2].mean((0, 1)))
    torch.testing.assert_close(pooled[1], grid[-1, -1])


def test_bfloat16_points_the_same_way_as_float32(mmdial, tiny, tmp_path):
    raw = write_split(tmp_path, [0, 1, 2])
    mmdial("extract", raw, *tiny, "--features")
    mmdial("extract", raw, *tiny, "--precision bf16 --name half")
    exact, half = (contents(raw / f"train.features{name}.h5")["features"] for name in ("", ".half"))
    assert not np.array_equal(exact, half)
    assert torch.cosine_similarity(torch.tensor(exact).float(), torch.tensor(half)).min() > 0.999


def test_identical_images_are_computed_once(mmdial, tiny, tmp_path, capsys):
    raw = write_split(tmp_path, [0, 0, 1, 2, 0, 2, 1])
    mmdial("extract", raw, *tiny, "--objects --batch-size 2")
    assert "3 computed, 4 identical to another" in capsys.readouterr().out
    rows = contents(raw / "train.objects.h5")
    assert len(np.unique(rows["features"], axis=0)) == 3
    for array in rows.values():
        np.testing.assert_array_equal(array, array[[0, 0, 2, 3, 0, 3, 2]])


def test_hard_links_give_the_rows_that_copies_give(mmdial, tiny, tmp_path):
    copies = write_split(tmp_path / "copies", [0, 1, 0, 2, 1, 2])
    (copies / "train_images/3.jpg").write_bytes(b"no photo")
    (copies / "train_images/5.jpg").write_bytes(b"no photo")
    links = shutil.copytree(copies, tmp_path / "links") / "train_images"
    for row, first in {2: 0, 4: 1, 5: 3}.items():
        (links / f"{row}.jpg").unlink()
        (links / f"{row}.jpg").hardlink_to(links / f"{first}.jpg")

    with pytest.raises(InputError, match="Cannot read 2 image"):
        mmdial("extract", links.parent, *tiny, "--features")
    for raw in (copies, links.parent):
        mmdial("extract", raw, *tiny, "--features --skip-bad")

    np.testing.assert_equal(
        *(contents(raw / "train.features.h5") for raw in (copies, links.parent))
    )


def test_a_folder_gives_rows_by_id_with_captions_and_its_settings(mmdial, tiny, photos, tmp_path):
    mmdial("extract", photos, "--out", tmp_path / "new" / "val.h5", *tiny, "--captions")
    with h5py.File(tmp_path / "new" / "val.h5") as file:
        assert file["image_id"][:].tolist() == [7, 42, 185565]
        assert (file["features"].shape, file["features"].dtype) == ((3, 4, WIDTH), np.float16)
        assert json.loads(file.attrs["extractor"])["grid_size"] == 96
        best = [labels[0].decode() for labels in file["labels"]]
    entries = json.loads((tmp_path / "new" / "val.captions.json").read_text())["data"]
    assert [entry["image_id"] for entry in entries] == [7, 42, 185565]
    assert all(label in entry["captions"][0] for label, entry in zip(best, entries, strict=True))


def test_an_image_to_text_model_writes_the_captions(mmdial, tiny, models, photos, tmp_path):
    mmdial(
        "extract", photos, "--out", tmp_path / "a.h5", *tiny, "--captioner", models / "captioner"
    )
    entries = json.loads((tmp_path / "a.captions.json").read_text())["data"]
    said = {word for entry in entries for text in entry["captions"] for word in text.split()}
    assert said & set(WORDS)
    assert "the" not in said  # which every caption made from a label has


def test_an_image_with_no_region_is_all_padding(mmdial, tiny, models, photos, tmp_path):
    flags = ["--min-score 1 --captioner", models / "captioner"]
    mmdial("extract", photos, "--out", tmp_path / "a.h5", *tiny, *flags)
    rows = contents(tmp_path / "a.h5")
    assert not rows["features"].any()
    assert set(rows["captions"].flat) == {b""}


@torch.no_grad()
def test_faster_rcnn_loads_from_a_file_and_gives_its_own_boxes(mmdial, tiny, photos, tmp_path):
    torch.manual_seed(0)
    name = "fasterrcnn_mobilenet_v3_large_320_fpn"
    model = torchvision.models.get_model(
        name, weights_backbone=None, num_classes=3, min_size=96, max_size=160
    ).eval()
    torch.save({"model": model.state_dict()}, tmp_path / "own.pth")
    flags = ["--detector-size 96", f"--detector '{name}:{tmp_path / 'own.pth'}'"]
    mmdial("extract", photos, "--out", tmp_path / "a.h5", *tiny, *flags)
    (expected,) = model([torchvision.transforms.functional.to_tensor(picture(185565))])
    rows = contents(tmp_path / "a.h5")
    np.testing.assert_allclose(rows["boxes"][2], expected["boxes"][:4], atol=1e-2)
    assert rows["labels"][2, 0] == f"class {expected['labels'][0]}".encode()


def test_weights_that_would_run_code_are_refused(mmdial, tiny, photos, tmp_path):
    class Touches:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"model": Touches()}, tmp_path / "own.pth")
    detector = f"--detector 'fasterrcnn_resnet50_fpn:{tmp_path / 'own.pth'}'"
    with pytest.raises(InputError, match=r"Cannot load .*own.pth"):
        mmdial("extract", photos, "--out", tmp_path / "a.h5", *tiny, detector)
    assert not (tmp_path / "ran").exists()


def test_code_that_a_model_ships_is_not_run(mmdial, tiny, photos, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(InputError, match="custom code"):
        mmdial("extract", photos, "--out", tmp_path / "a.h5", *tiny, "--detector", folder)
    assert not (tmp_path / "ran").exists()


def test_a_model_without_a_trained_detection_head_is_refused(
    mmdial, tiny, models, photos, tmp_path
):
    transformers.AutoModel.from_pretrained(models / "detector").save_pretrained(tmp_path / "bare")
    with pytest.raises(InputError, match="has no weights for bbox_predictor"):
        mmdial(
            "extract", photos, "--out", tmp_path / "a.h5", *tiny, "--detector", tmp_path / "bare"
        )


def test_shards_join_into_the_unsharded_file(mmdial, tiny, photos, tmp_path):
    mmdial("extract", photos, "--out", tmp_path / "whole.h5", *tiny, "--captions")
    for shard in (2, 0, 3, 1):  # more shards than images: one is empty
        assert not (tmp_path / "joined.h5").exists()
        flags = f"--captions --num-shards 4 --shard-id {shard}"
        mmdial("extract", photos, "--out", tmp_path / "joined.h5", *tiny, flags)
    assert_same(contents(tmp_path / "joined.h5"), contents(tmp_path / "whole.h5"))
    left = {path.name for path in tmp_path.glob("joined*")}
    assert left == {"joined.h5", "joined.captions.json"}


def test_shards_with_different_settings_are_not_joined(mmdial, tiny, photos, tmp_path):
    extract = ["extract", photos, "--out", tmp_path / "a.h5", *tiny, "--features --num-shards 2"]
    mmdial(*extract, "--shard-id 0 --precision bf16")
    with pytest.raises(InputError, match="shard0of2 was made with other settings"):
        mmdial(*extract, "--shard-id 1")
    assert not (tmp_path / "a.h5").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--name ../up", "letters, digits"),
        ("--num-shards 2 --shard-id 2", "counts from 0"),
        ("--features --backbone resnet-fifty", "Cannot load resnet-fifty"),
        ("--grids", "Add --out"),
        ("--features --objects --out x.h5", "one file"),
    ],
)
def test_wrong_flags_are_explained(mmdial, tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        mmdial("extract", write_split(tmp_path, [0]), flags)


def test_without_the_extra_the_command_says_what_to_install(mmdial, tmp_path, monkeypatch):
    monkeypatch.setattr(extra, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '.\[vision\]'"):
        mmdial("extract", tmp_path)


def test_a_photo_in_two_splits_is_computed_once(mmdial, tiny, tmp_path, capsys):
    write_split(tmp_path / "raw", [1, 2, 3])
    write_split(tmp_path / "raw", [3, 4, 3], "valid")
    mmdial("extract", tmp_path / "raw", *tiny, "--objects")
    assert "valid.objects.h5: 1 computed, 2 identical to another" in capsys.readouterr().out
    train, valid = (contents(tmp_path / f"raw/{name}.objects.h5") for name in ("train", "valid"))
    for name in ("features", "boxes", "labels"):
        np.testing.assert_equal(valid[name][[0, 2]], train[name][[2, 2]])
        assert valid[name][0].tobytes().strip(b"\0")
