"""Decoding an image, however it was saved, into upright RGB."""

import io
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from mmdial_fairseq.errors import InputError

Picture = bytes | Image.Image
"""The content of an image file, or an image that is already in memory."""

Size = tuple[int, int]
"""Width and height, in pixels."""

_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height


class UnreadableImage(InputError):
    """The bytes are not a whole image. The caller knows which file they came from."""


def decode(picture: Picture, at_least: int | None = None) -> tuple[Image.Image, Size]:
    """Return the image, upright and in RGB, and its full size.

    With `at_least`, a large JPEG is decoded at 1/2, 1/4 or 1/8 scale, which is several
    times faster, as long as both sides keep that many pixels.
    """
    try:
        image = Image.open(io.BytesIO(picture)) if isinstance(picture, bytes) else picture
        width, height = image.size
        if image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
            width, height = height, width
        if at_least and isinstance(picture, bytes):
            image.draft("RGB", (at_least, at_least))
        return _rgb(ImageOps.exif_transpose(image)), (width, height)
    except Image.UnidentifiedImageError as error:
        raise UnreadableImage("not an image") from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UnreadableImage(str(error)) from error


def read_picture(path: Path) -> bytes:
    """The content of an image file, once it is known to decode."""
    try:
        content = path.read_bytes()
        decode(content, at_least=1)
    except (OSError, UnreadableImage) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"{path}: {cause}. Expected an image file, such as a JPEG.") from error
    return content


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
