"""All that decides a feature file's values. It is stored in the file, then in checkpoints."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mmdial_fairseq.errors import InputError

BACKBONE = "resnet50.a1_in1k"
DETECTOR = "facebook/detr-resnet-50"
GRID_SIZE = 448
MIN_SCORE = 0.05
FROM_LABELS = "labels"


@dataclass(frozen=True, kw_only=True)
class _Shared:
    precision: str = "auto"  # fp32 or bf16, once the device is known


@dataclass(frozen=True)
class ImageSettings(_Shared):
    """One vector an image."""

    name: str = BACKBONE
    size: int | None = None


@dataclass(frozen=True)
class GridSettings(_Shared):
    """A backbone's last feature map, from which regions are pooled."""

    name: str = BACKBONE
    size: int = GRID_SIZE


@dataclass(frozen=True)
class RegionSettings(_Shared):
    """A detector's regions, and what is derived from them."""

    name: str = DETECTOR
    size: int | None = None
    backbone: str = BACKBONE
    grid_size: int = GRID_SIZE
    max_objects: int = 36
    min_score: float = MIN_SCORE
    relations: str | None = None
    relations_digest: str | None = None
    captions: str | None = None
    max_captions: int = 6


Settings = ImageSettings | GridSettings | RegionSettings
_KINDS: dict[str, type[Settings]] = {
    "image": ImageSettings,
    "grid": GridSettings,
    "regions": RegionSettings,
}


def to_json(settings: Settings) -> dict[str, Any]:
    kind = next(kind for kind, class_ in _KINDS.items() if isinstance(settings, class_))
    return {"kind": kind, **asdict(settings)}


def from_json(stored: dict[str, Any]) -> Settings:
    values = dict(stored)
    try:
        return _KINDS[values.pop("kind")](**values)
    except (KeyError, TypeError) as error:
        raise InputError(
            f"The features were made by {stored}, which `mmdial extract` cannot repeat. "
            "Pass features made the same way, in place of images."
        ) from error


def split_weights(name: str) -> tuple[str, Path | None]:
    """A torchvision detector's `NAME` or `NAME:FILE`."""
    builder, _, file = name.partition(":")
    return builder, Path(file) if file else None


def portable(name: str) -> str:
    """A model's name, with any path in it made to work from every directory."""
    builder, file = split_weights(name)
    if file and file.is_file():
        return f"{builder}:{file.resolve()}"
    return str(Path(name).resolve()) if Path(name).is_dir() else name
