"""Object detectors. They give boxes and labels; the vectors come from a backbone."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
import torchvision
from PIL import Image
from torch import Tensor

from mmdial_fairseq.features.compute import Compute
from mmdial_fairseq.features.settings import split_weights
from mmdial_fairseq.runtime.hub import from_hub, loading, model_from_hub


class Detections(NamedTuple):
    """What was found in one image. Boxes are x1 y1 x2 y2, as fractions of its sides."""

    boxes: Tensor
    scores: Tensor
    labels: list[str]


class Detector(Protocol):
    def pixels(self, image: Image.Image) -> Tensor:
        """The network's input, (3, height, width). Called from several threads."""

    def __call__(self, pixels: Tensor) -> list[Detections]:
        """Detect in a batch of inputs of one size."""


def load_detector(name: str, size: int | None, compute: Compute) -> Detector:
    """`size` is the shorter side of the input, or None for the detector's own."""
    if name.startswith("fasterrcnn_"):
        return FasterRcnn(name, size, compute.exact)
    return HubDetector(name, size, compute.exact)


def detect(detector: Detector, pixels: Sequence[Tensor]) -> list[Detections]:
    """Batch only inputs of one size: padding would make a result depend on its batch."""
    found: dict[int, Detections] = {}
    by_shape = sorted(range(len(pixels)), key=lambda index: pixels[index].shape)
    for _, group in groupby(by_shape, key=lambda index: pixels[index].shape):
        indices = list(group)
        found.update(zip(indices, detector(torch.stack([pixels[i] for i in indices])), strict=True))
    return [found[index] for index in range(len(pixels))]


class HubDetector:
    """Any model that transformers loads as `AutoModelForObjectDetection`."""

    def __init__(self, name: str, size: int | None, compute: Compute) -> None:
        expected = "an object detector, such as facebook/detr-resnet-50"
        self._model = compute.ready(model_from_hub("AutoModelForObjectDetection", name, expected))
        self._processor = from_hub("AutoImageProcessor", name, expected)
        self._compute = compute
        sides = {key: side for key, side in dict(self._processor.size).items() if side}
        scale = size / min(sides.values()) if size else 1
        self._sides = {key: round(side * scale) for key, side in sides.items()}

    def pixels(self, image: Image.Image) -> Tensor:
        inputs = self._processor(
            image, size=self._sides, input_data_format="channels_last", return_tensors="pt"
        )
        return inputs["pixel_values"][0]

    def __call__(self, pixels: Tensor) -> list[Detections]:
        outputs = self._model(pixel_values=self._compute.place(pixels))
        names = self._model.config.id2label
        return [
            Detections(one["boxes"], one["scores"], [names[i] for i in one["labels"].tolist()])
            for one in self._processor.post_process_object_detection(
                outputs, threshold=0.0, target_sizes=[(1, 1)] * len(pixels)
            )
        ]


class FasterRcnn:
    """A torchvision Faster R-CNN: `NAME` with its COCO weights, or `NAME:FILE`."""

    def __init__(self, name: str, size: int | None, compute: Compute) -> None:
        builder, file = split_weights(name)
        sides = {"min_size": size, "max_size": size * 5 // 3} if size else {}
        with loading(name, "a torchvision Faster R-CNN, such as fasterrcnn_resnet50_fpn_v2"):
            coco = torchvision.models.get_model_weights(builder)["DEFAULT"]
            options = {"box_score_thresh": 0.0, **sides}
            if file:
                model = _from_file(builder, file, options)
            else:
                model = torchvision.models.get_model(builder, weights=coco, **options)
        classes = model.roi_heads.box_predictor.cls_score.out_features
        names = coco.meta["categories"]
        self._names = names if len(names) == classes else [f"class {i}" for i in range(classes)]
        self._model = model.eval().to(compute.device)
        compute.ready(model.backbone)
        self._device = compute.device

    def pixels(self, image: Image.Image) -> Tensor:
        return torchvision.transforms.functional.pil_to_tensor(image)

    def __call__(self, pixels: Tensor) -> list[Detections]:
        height, width = pixels.shape[-2:]
        sides = torch.tensor([width, height, width, height], device=self._device)
        return [
            Detections(
                one["boxes"] / sides,
                one["scores"],
                [self._names[i] for i in one["labels"].tolist()],
            )
            for one in self._model(list(pixels.to(self._device) / 255))
        ]


def _from_file(builder: str, file: Path, options: dict[str, Any]) -> Any:
    state = torch.load(file, map_location="cpu", weights_only=True)
    state = state.get("model", state)  # as torchvision's training script saves it
    classes = len(state["roi_heads.box_predictor.cls_score.bias"])
    model = torchvision.models.get_model(
        builder, weights=None, weights_backbone=None, num_classes=classes, **options
    )
    model.load_state_dict(state)
    return model
