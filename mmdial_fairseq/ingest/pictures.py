"""The image that a table or a log gives a turn: a file's path, or the file's content."""

import base64
import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image

from mmdial_fairseq.data.images import UnreadableImage, decode, read_picture
from mmdial_fairseq.errors import InputError


@dataclass(frozen=True)
class Embedded:
    content: bytes
    place: str = field(compare=False)


Picture = Path | Embedded

# Where OpenAI's and Anthropic's messages, and Hugging Face's datasets, put the image.
_KEYS = ("bytes", "image_url", "image", "source", "url", "path")


def find_picture(value: Any, folder: Path, place: str) -> Picture | None:
    if isinstance(value, dict):
        if encoded := value.get("base64") or value.get("data"):
            return _embedded(encoded, place)
        return find_picture(next(filter(None, map(value.get, _KEYS)), None), folder, place)
    if isinstance(value, bytes):
        return Embedded(value, place)
    name = str(value).strip() if value and value == value else ""  # NaN is pandas' nothing
    if name.startswith("data:"):
        return _embedded(name.partition(",")[2], place)
    if name.startswith(("http://", "https://")):
        raise InputError(
            f"{place}: {name[:200]} is not fetched. Download it and give its path, "
            "or leave images out with --image-column ''."
        )
    path = _path(folder, name)
    if name and not os.path.isfile(path):
        raise InputError(
            f"{place}: no file {str(path)[:300]}. An image is a path, starting from this file's "
            "folder. Mend it, or leave images out with --image-column ''."
        )
    return path if name else None


@lru_cache(1024)  # consecutive turns show one photo
def _path(folder: Path, name: str) -> Path:
    return folder / name.removeprefix("file://").replace("\\", "/")


def _embedded(encoded: Any, place: str) -> Embedded:
    try:
        return Embedded(base64.b64decode(encoded), place)
    except TypeError, ValueError:
        raise InputError(f"{place}: its image is not whole base64. Export it again.") from None


def open_picture(picture: Picture) -> Image.Image:
    if isinstance(picture, Path):
        return decode(read_picture(picture))[0]
    try:
        return decode(picture.content)[0]
    except UnreadableImage as error:
        raise InputError(f"{picture.place}: {error}. Expected an image, such as a JPEG.") from error
