"""The default models, downloaded by name, on real photos."""

import json
import shutil

import numpy as np
import torch
from torchvision.ops import box_convert, box_iou

from tests.vision.corpora import contents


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
