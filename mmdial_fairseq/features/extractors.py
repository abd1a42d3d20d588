"""Extractors turn images into rows of a feature file. The command and the API share them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mmdial_fairseq.data.images import Picture, Size, decode
from mmdial_fairseq.features.backbone import ImageBackbone
from mmdial_fairseq.features.captions import Captioner, label_captions
from mmdial_fairseq.features.compute import Compute
from mmdial_fairseq.features.detectors import Detections, detect, load_detector
from mmdial_fairseq.features.resumable import Layout
from mmdial_fairseq.features.settings import FROM_LABELS, GridSettings, RegionSettings, Settings
from mmdial_fairseq.modules.relations import pool_boxes

Row = dict[str, np.ndarray]
"""One image's part of each dataset."""

_IMAGE_SIZE: Layout = {"image_w": ((), "int32"), "image_h": ((), "int32")}
_DETECTOR_SIZE = 800  # no less than any usual detector's own


class Extractor(Protocol):
    layout: Layout

    def decode(self, picture: Picture) -> Any:
        """All the work on one image that needs no network. Called from several threads."""

    def __call__(self, inputs: Sequence[Any]) -> list[Row]: ...


def build_extractor(settings: Settings, compute: Compute) -> Extractor:
    if isinstance(settings, RegionSettings):
        return RegionExtractor(settings, compute)
    grid = isinstance(settings, GridSettings)
    return WholeExtractor(ImageBackbone(settings.name, settings.size, compute, grid=grid))


class WholeExtractor:
    """The backbone's output for the whole image."""

    def __init__(self, backbone: ImageBackbone) -> None:
        self._backbone = backbone
        self.layout: Layout = {"features": (backbone.shape, "float16"), **_IMAGE_SIZE}

    def decode(self, picture: Picture) -> tuple[np.ndarray, Size]:
        image, size = decode(picture, self._backbone.size)
        return self._backbone.pixels(image), size

    def __call__(self, inputs: Sequence[tuple[np.ndarray, Size]]) -> list[Row]:
        outputs = self._backbone([pixels for pixels, _ in inputs]).half().cpu()
        return [
            _row(self.layout, features=features, image_w=width, image_h=height)
            for features, (_, (width, height)) in zip(outputs, inputs, strict=True)
        ]


class _Views(NamedTuple):
    image: Image.Image
    size: Size
    for_detector: Tensor
    for_backbone: np.ndarray


class RegionExtractor:
    """A detector's best boxes, each with the mean of the backbone's feature map under it."""

    def __init__(self, settings: RegionSettings, compute: Compute) -> None:
        self._settings = settings
        self._backbone = ImageBackbone(settings.backbone, settings.grid_size, compute, grid=True)
        self._detector = load_detector(settings.name, settings.size, compute)
        slots = settings.max_objects
        layout = {
            "features": ((slots, self._backbone.shape[-1]), "float16"),
            "boxes": ((slots, 4), "float32"),
            "scores": ((slots,), "float16"),
            "labels": ((slots,), "S48"),
        }
        self._relations = self._captioner = None
        if settings.relations:
            from mmdial_fairseq.features.relations import Relations  # imports fairseq

            self._relations = Relations(settings.relations, cpu=compute.device.type == "cpu")
            self._relations.check_digest(settings.relations_digest)
            layout["relations"] = ((slots, slots, self._relations.width), "float16")
        if settings.captions:
            layout["captions"] = ((settings.max_captions,), "S200")
            if settings.captions != FROM_LABELS:
                self._captioner = Captioner(settings.captions, compute.exact)
        self.layout: Layout = {**layout, **_IMAGE_SIZE}

    def decode(self, picture: Picture) -> _Views:
        at_least = max(self._settings.size or _DETECTOR_SIZE, self._backbone.size)
        image, size = decode(picture, at_least)
        return _Views(image, size, self._detector.pixels(image), self._backbone.pixels(image))

    @torch.inference_mode()
    def __call__(self, inputs: Sequence[_Views]) -> list[Row]:
        detections = detect(self._detector, [views.for_detector for views in inputs])
        grids = self._backbone([views.for_backbone for views in inputs])
        return list(map(self._describe, inputs, map(self._best, detections), grids, strict=True))

    def _best(self, found: Detections) -> Detections:
        boxes = found.boxes.clamp(0, 1)
        valid = (found.scores >= self._settings.min_score) & (boxes[:, 2:] > boxes[:, :2]).all(1)
        order = found.scores.argsort(descending=True, stable=True)
        best = order[valid[order]][: self._settings.max_objects]
        return Detections(boxes[best], found.scores[best], [found.labels[i] for i in best.tolist()])

    def _describe(self, views: _Views, found: Detections, grid: Tensor) -> Row:
        parts: dict[str, Any] = {
            "features": pool_boxes(grid, found.boxes).cpu(),
            "boxes": found.boxes.cpu() * torch.tensor(views.size * 2),
            "scores": found.scores.cpu(),
            "labels": [label.encode() for label in found.labels],
        }
        if self._relations:
            parts["relations"] = self._relations.embed(grid, found.boxes).cpu()
        if self._settings.captions:
            count = self._settings.max_captions
            if self._captioner:
                captions = self._captioner(views.image, found, count)
            else:
                captions = label_captions(found, count)
            parts["captions"] = [caption.encode() for caption in captions]
        return _row(self.layout, **parts, image_w=views.size[0], image_h=views.size[1])


def texts(strings: Iterable[bytes]) -> list[str]:
    """A row of `labels` or `captions`, without its padding."""
    return [string.decode(errors="ignore") for string in strings if string]


def _row(layout: Layout, **parts: Any) -> Row:
    """The parts in their stored types, padded with zeros to their stored shapes."""
    row = {name: np.zeros(shape, dtype) for name, (shape, dtype) in layout.items()}
    for name, part in parts.items():
        array = part.numpy() if isinstance(part, Tensor) else np.asarray(part)
        row[name][tuple(map(slice, array.shape))] = array
    return row
