"""A caller's images as the arrays that each model reads, checked as DATA's would be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmdial_fairseq.data.features import MAX_REGIONS, FeatureArray, Reindexed, require_float16_range
from mmdial_fairseq.data.openvidial.turns import TurnImages
from mmdial_fairseq.data.visdial.turns import region_mean
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.hub.images import Extractors
from mmdial_fairseq.hub.messages import ImageLike, are_texts
from mmdial_fairseq.models.dualvd import DualVD
from mmdial_fairseq.scoring.reranking import ImageReader


def turn_images(
    extractors: Extractors,
    task: Any,
    models: Sequence[Any],
    images: Sequence[ImageLike],
    rows: np.ndarray,
) -> TurnImages:
    """`rows` has, by turn position, the place of its image."""
    if task.name == "visdial":
        images = list(map(_with_mean, images))
    scenes, stores = extractors.extract(images, models), {}
    most = task.inputs.setting("max_obj", *models)
    for model in models:
        for name, width in model.metadata.widths.items():
            # A fixed number of regions, or the room for context would depend on the batch.
            made = model.metadata.extractors[name]
            regions = (
                () if name == "features" else (min(most, made.get("max_objects", MAX_REGIONS)),)
            )
            values = np.zeros((len(scenes), *regions, width), np.float32)
            for row, scene in zip(values, scenes, strict=True):
                if scene:
                    given = np.asarray(scene[name], np.float32)
                    pooled = not regions and made.get("kind") == "regions" and given.ndim == 2
                    _fill(row, name, region_mean(given) if pooled else given)
            stores[name] = Reindexed(FeatureArray(values), rows)
    if any("captions" in model.needs for model in models):
        captions = [_checked(scene, {})["captions"] for scene in scenes]
        stores["captions"] = task.caption_store(lambda some: [captions[n] for n in some], rows)
    return TurnImages(stores, most)


def _with_mean(image: ImageLike) -> ImageLike:
    if isinstance(image, Mapping) and np.ndim(image.get("objects", 0)) == 2:
        return {"features": region_mean(np.asarray(image["objects"])), **image}
    return image


def _fill(row: np.ndarray, name: str, given: np.ndarray) -> None:
    if given.ndim != row.ndim or given.shape[-1] != row.shape[-1]:
        expected = f"({'regions, ' * (row.ndim - 1)}{row.shape[-1]})"
        raise InputError(f"The image's {name} have shape {given.shape}, not {expected}.")
    require_float16_range(given, f"The image's {name}")
    row[: len(given)] = given[: len(row)]


@dataclass(frozen=True)
class _Scenes:
    scenes: list[dict[str, Any]]
    rows: np.ndarray

    def read(self, positions: np.ndarray) -> list[dict[str, Any]]:
        return [self.scenes[row] for row in self.rows[positions]]


def scorer_images(
    extractors: Extractors,
    task: Any,
    models: Sequence[Any],
    images: Sequence[ImageLike],
    rows: np.ndarray,
) -> ImageReader:
    if not isinstance(models[0], DualVD):
        return turn_images(extractors, task, models, images, rows)
    widths = {name: width for model in models for name, width in model.metadata.widths.items()}
    return _Scenes([_checked(scene, widths) for scene in extractors.extract(images, models)], rows)


def _checked(scene: dict[str, Any], widths: dict[str, int]) -> dict[str, Any]:
    captions = scene.get("captions", ())
    if not are_texts(captions):
        raise InputError("The image's captions must be a list of strings.")
    regions = {}
    for name, width in widths.items():
        if scene.get(name) is None:
            raise InputError(f"This model needs the image's {name}, and a question has none.")
        regions[name] = values = np.asarray(scene[name], np.float32)
        count = next(iter(regions.values())).shape[:1]
        expected = (*count * (2 if name == "relations" else 1), width)
        if values.shape != expected or not count or count[0] > MAX_REGIONS:
            raise InputError(
                f"The image's {name} have shape {values.shape}. The model takes {expected}, "
                f"for at most {MAX_REGIONS} regions."
            )
        require_float16_range(values, f"The image's {name}")
    return {**regions, "captions": captions}
