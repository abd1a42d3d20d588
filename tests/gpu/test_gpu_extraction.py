"""`mmdial extract` and `mmdial vectors` on the pretend device give what they give on a CPU."""

import json

import numpy as np
import pytest
import torch
import torchvision

from tests.vision import conftest as vision
from tests.vision.corpora import assert_same, contents, picture, write_dialogs, write_split

models, tiny, mmdial, scene_graphs = vision.models, vision.tiny, vision.mmdial, vision.scene_graphs


@pytest.fixture
def extract(machine, tmp_path):
    machine.preload("timm", "transformers.models.yolos.modeling_yolos")
    (tmp_path / "images").mkdir()
    for image in (1, 2):
        picture(image).save(tmp_path / f"images/{image}.png")

    def extract(*flags, gpus):
        out = tmp_path / f"{len(list(tmp_path.glob('*.h5')))}.h5"
        machine.run("mmdial extract", tmp_path / "images", *flags, "--out", out, gpus=gpus)
        return contents(out)

    return extract


def test_regions_with_their_captions_and_relations(extract, tiny, models, scene_graphs):
    flags = "--captioner", models / "captioner", "--relations", scene_graphs / "checkpoint_last.pt"
    expected, exact = (extract(*tiny, *flags, "--min-score 0", gpus=gpus) for gpus in (0, 1))
    assert_same(exact, expected)
    half = extract(*tiny, *flags, "--min-score 0 --precision auto", gpus=1)
    for name in ("features", "relations"):
        assert 0 < np.abs(half.pop(name) - exact.pop(name)).max() < 0.05
    assert_same(half, exact)


def test_whole_images_and_faster_rcnn(machine, tiny, extract, tmp_path):
    torch.manual_seed(0)
    name = "fasterrcnn_mobilenet_v3_large_320_fpn"
    model = torchvision.models.get_model(name, weights_backbone=None, num_classes=3)
    torch.save(model.state_dict(), tmp_path / "own.pth")
    flags = *tiny, f"--detector-size 64 --detector '{name}:{tmp_path / 'own.pth'}'"
    assert_same(extract(*flags, gpus=1), extract(*flags, gpus=0))

    raw = write_split(tmp_path / "raw", [0, 1])
    for gpus in (0, 1):
        machine.run("mmdial extract", raw, *tiny, f"--name on{gpus}", gpus=gpus)
    assert_same(*(contents(raw / f"train.features.on{gpus}.h5") for gpus in (1, 0)))


def test_word_vectors(machine, models, tmp_path):
    write_dialogs(tmp_path / "dialogs.json")
    tables = []
    for gpus in (0, 1):
        flags = "--model", models / "text_encoder", "--out", tmp_path / f"{gpus}.json"
        machine.run("mmdial vectors", tmp_path / "dialogs.json", *flags, gpus=gpus)
        tables.append(list(json.loads((tmp_path / f"{gpus}.json").read_text()).values()))
    np.testing.assert_allclose(*tables, atol=0.05)
