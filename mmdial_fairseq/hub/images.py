"""From the caller's images to inputs made as the models' training inputs were."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from PIL import Image

from mmdial_fairseq.data.images import Picture, read_picture
from mmdial_fairseq.errors import InputError, require_extra
from mmdial_fairseq.features.compute import Compute
from mmdial_fairseq.features.settings import RegionSettings, Settings, from_json, portable
from mmdial_fairseq.hub.messages import ImageLike

if TYPE_CHECKING:
    from mmdial_fairseq.features.extractors import Extractor

BATCH_SIZE = 8
REMEMBERED = 128  # images: a conversation shows the same ones again at every turn


@dataclass
class Extractors:
    """The extractors that checkpoints name. Each is loaded when an image first needs it."""

    cpu: bool = False
    relation_encoder: str | Path | None = None  # where these two are now, if they have moved
    detector: str | None = None
    _loaded: dict[Settings, Extractor] = field(default_factory=dict, init=False)
    _cache: dict[tuple[Settings, bytes], dict[str, Any]] = field(default_factory=dict, init=False)

    def extract(self, images: Sequence[ImageLike], models: Sequence[Any]) -> list[dict[str, Any]]:
        """For each image, the inputs that these models need, by name; nothing for None."""
        needs = sorted({name for model in models for name in model.needs})
        scenes: list[dict[str, Any]] = [{} for _ in images]
        pictures = {}
        for index, image in enumerate(images if needs else ()):
            if isinstance(image, Mapping):
                if missing := [name for name in needs if name not in image]:
                    raise InputError(f"This model needs {missing}, and was given {list(image)}.")
                scenes[index] = {name: image[name] for name in needs}
            elif image is not None:
                pictures[index] = _picture(image)
        for name in needs if pictures else ():
            rows = self._run(self._settings(name, models, needs), list(pictures.values()))
            for index, row in zip(pictures, rows, strict=True):
                scenes[index][name] = row["features" if name == "objects" else name]
        self._cache = dict(list(self._cache.items())[-REMEMBERED:])
        return scenes

    def _settings(self, name: str, models: Sequence[Any], needs: list[str]) -> Settings:
        stored = next(
            model.metadata.extractors.get(name) for model in models if name in model.needs
        )
        if not stored:
            raise InputError(
                f"This model was trained on {name} that `mmdial extract` did not make, so it "
                "cannot make more from an image. Only the Python API can take a dict with "
                f"{needs} in the image's place, made as the training ones were."
            )
        settings = from_json(stored)
        if not isinstance(settings, RegionSettings):
            return settings
        relations = self.relation_encoder or settings.relations
        return replace(
            settings,
            name=portable(self.detector or settings.name),
            relations=str(relations) if "relations" in needs else None,
            captions=settings.captions if "captions" in needs else None,
        )

    def _run(self, settings: Settings, pictures: list[Picture]) -> list[dict[str, Any]]:
        require_extra("timm", "torchvision")
        from mmdial_fairseq.features.extractors import build_extractor, texts

        if settings not in self._loaded:
            # As in training, unless that was bfloat16 and this machine has none.
            compute = Compute.choose(
                "fp32" if settings.precision == "fp32" else "auto", cpu=self.cpu
            )
            with torch.random.fork_rng(devices=[]):  # new weights are drawn, then replaced
                self._loaded[settings] = build_extractor(settings, compute)
        extractor = self._loaded[settings]
        keys = [(settings, _digest(picture)) for picture in pictures]
        new = {key: one for key, one in zip(keys, pictures, strict=True) if key not in self._cache}
        for start in range(0, len(new), BATCH_SIZE):
            batch = list(new)[start : start + BATCH_SIZE]
            rows = extractor([extractor.decode(new[key]) for key in batch])
            for key, row in zip(batch, rows, strict=True):
                self._cache[key] = {**row, "captions": texts(row.get("captions", ()))}
        return [self._cache[key] for key in keys]


def _picture(image: object) -> Picture:
    if isinstance(image, str | PathLike):
        return read_picture(Path(image))
    if isinstance(image, bytes | Image.Image):
        return image
    raise InputError(
        f"An image cannot be a {type(image).__name__}. Pass a path, a PIL image, or features in "
        'a dict, such as {"features": array}.'
    )


def _digest(picture: Picture) -> bytes:
    if isinstance(picture, Image.Image):
        described = repr((picture.size, dict(picture.getexif())))
        picture = described.encode() + picture.convert("RGBA").tobytes()
    return hashlib.sha256(picture).digest()
