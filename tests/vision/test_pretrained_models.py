"""Other people's models: the default ones on real photos, and how all are loaded and run."""

import json
import shutil

import numpy as np
import pytest
import torch
import torchvision
import transformers
from torchvision.ops import box_convert, box_iou

from mmdial_fairseq.features.compute import Compute
from mmdial_fairseq.features.extractors import build_extractor
from mmdial_fairseq.features.settings import RegionSettings
from tests.vision.corpora import contents, picture


def test_the_default_detector_finds_what_coco_s_annotators_did(mmdial, real_data, tmp_path):
    lines = (real_data / "coco" / "captions.jsonl").read_text().splitlines()
    photos = sorted(map(json.loads, lines[:3]), key=lambda photo: photo["image_id"])
    for photo in photos:
        shutil.copy(real_data / "coco" / photo["file"], tmp_path)
    mmdial("extract", tmp_path, "--out", tmp_path / "a.h5", "--detector-size 400")
    rows = contents(tmp_path / "a.h5")
    assert rows["features"].shape == (3, 36, 2048)
    hits = []
    for photo, boxes, labels in zip(photos, rows["boxes"], rows["labels"], strict=True):
        for drawn in sorted(photo["boxes"], key=lambda box: -np.prod(box["bbox_xywh"][2:]))[:5]:
            overlaps = box_iou(
                box_convert(torch.tensor([drawn["bbox_xywh"]]), "xywh", "xyxy"), torch.tensor(boxes)
            )
            hits.append(drawn["category"].encode() in labels[overlaps[0].numpy() > 0.5])
    assert np.mean(hits) >= 0.8


@pytest.mark.parametrize("detector", ["hub", "torchvision"])
def test_bfloat16_changes_no_box_label_or_caption(mmdial, models, tiny, tmp_path, detector):
    flags = [*tiny, "--captioner", models / "captioner"]
    if detector == "torchvision":
        torch.manual_seed(0)
        name = "fasterrcnn_resnet50_fpn"
        model = torchvision.models.get_model(name, weights_backbone=None, num_classes=3)
        torch.save(model.state_dict(), tmp_path / "own.pth")
        flags += [f"--detector-size 64 --detector '{name}:{tmp_path / 'own.pth'}'"]
    for seed in range(1 if detector == "torchvision" else 8):
        picture(seed).save(tmp_path / f"{seed}.png")
    rows = {}
    for precision in ("fp32", "bf16"):
        out = tmp_path / f"{precision}.h5"
        mmdial("extract", tmp_path, *flags, "--precision", precision, "--out", out)
        rows[precision] = contents(out)
    assert rows["fp32"]["boxes"].any()
    assert not np.array_equal(rows["bf16"].pop("features"), rows["fp32"].pop("features"))
    np.testing.assert_equal(rows["bf16"], rows["fp32"])


def test_loading_leaves_the_callers_random_state_and_logging_alone(models, capfd):
    transformers.logging.set_verbosity_warning()
    transformers.logging.enable_progress_bar()
    state = torch.get_rng_state()
    settings = RegionSettings(str(models / "detector"), backbone=str(models / "backbone"))
    capfd.readouterr()
    build_extractor(settings, Compute.choose("fp32"))
    assert capfd.readouterr().err == ""
    assert torch.equal(torch.get_rng_state(), state)
    assert transformers.logging.get_verbosity() == transformers.logging.WARNING
    assert transformers.logging.is_progress_bar_enabled()


def test_a_vision_encoder_of_transformers_gives_its_own_states(mmdial, tmp_path):
    torch.manual_seed(0)
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.ViTModel(transformers.ViTConfig(image_size=32, **shape)).eval()
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    for part in (model, processor):
        part.save_pretrained(tmp_path / "vit")
    image = picture(0).resize((32, 32))
    image.save(tmp_path / "0.png")
    flags = ("--features --precision fp32 --backbone", tmp_path / "vit")
    mmdial("extract", tmp_path, *flags, "--out", tmp_path / "a.h5")
    with torch.no_grad():
        expected = model(**processor(image, return_tensors="pt")).last_hidden_state[:, 1:].mean(1)
    np.testing.assert_allclose(contents(tmp_path / "a.h5")["features"], expected, atol=2e-3)


def test_a_vision_language_model_is_a_backbone_and_a_captioner(mmdial, real_data, tmp_path):
    lines = (real_data / "coco" / "captions.jsonl").read_text().splitlines()
    photo = next(
        p for p in map(json.loads, lines) if [b["category"] for b in p["boxes"]] == ["stop sign"]
    )
    shutil.copy(real_data / "coco" / photo["file"], tmp_path)
    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    flags = f"--backbone {name} --captioner {name} --max-objects 1 --detector-size 200"
    mmdial("extract", tmp_path, flags, "--out", tmp_path / "a.h5")
    rows = contents(tmp_path / "a.h5")
    assert rows["features"].shape == (1, 1, 576)
    assert b"stop" in rows["captions"][0, 0].lower()
