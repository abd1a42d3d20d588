"""Decoding an image, however it was saved, into upright RGB."""

import io
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from mmdial_fairseq.data.image_metadata import without_metadata
from mmdial_fairseq.errors import InputError

Picture = bytes | Image.Image
"""The content of an image file, or an image that is already in memory."""

Size = tuple[int, int]
"""Width and height, in pixels."""

_UPRIGHT = {  # by EXIF orientation. From 5 up, width and height change places.
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadableImage(InputError):
    """The bytes are not a whole image. The caller knows which file they came from."""


def decode(picture: Picture, at_least: int | None = None) -> tuple[Image.Image, Size]:
    """Return the image, upright and in RGB, and its full size.

    With `at_least`, a large JPEG is decoded at 1/2, 1/4 or 1/8 scale, which is several
    times faster, as long as both sides keep that many pixels.
    """
    try:
        if isinstance(picture, bytes):
            image, (width, height) = _load(picture, at_least)
        else:
            picture.load()
            image, (width, height) = picture, picture.size
        orientation = _orientation(image)
        image = _rgb(image.transpose(_UPRIGHT[orientation]) if orientation else image.copy())
    except Image.UnidentifiedImageError as error:
        raise UnreadableImage("not an image") from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's readers raise errors of many kinds
        raise UnreadableImage(str(error)) from error
    image.info.clear()  # `save` would copy some of it, and could fail on it
    return image, ((height, width) if orientation >= 5 else (width, height))


def read_picture(path: Path) -> bytes:
    """The content of an image file, once it is known to decode."""
    try:
        content = path.read_bytes()
        decode(content, at_least=1)
    except (OSError, UnreadableImage) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"{path}: {cause}. Expected an image file, such as a JPEG.") from error
    return content


def _load(content: bytes, at_least: int | None) -> tuple[Image.Image, Size]:
    bare, orienting = without_metadata(content)
    image = Image.open(io.BytesIO(bare))
    size = image.size
    if at_least:
        image.draft("RGB", (at_least, at_least))
    image.load()
    image.info.update(orienting.items())
    return image, size if image.format in ("JPEG", "MPO") else image.size


def _orientation(image: Image.Image) -> int:
    """0 if it is upright, or if its EXIF is too faulty to say."""
    with suppress(Exception):
        value = image.getexif()[ExifTags.Base.Orientation]
        number = value[0] if isinstance(value, tuple | bytes) else int(value)
        return number if number in _UPRIGHT else 0
    return 0


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
