import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmdial_fairseq.data.images import UnreadableImage, decode
from tests.vision.corpora import picture


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def distance(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


ORIGINAL = picture(0, (160, 96))
GREY = ORIGINAL.convert("L")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (saved(GREY, "JPEG"), GREY.convert("RGB")),
        (saved(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)), GREY.convert("RGB")),
        (saved(ORIGINAL.convert("CMYK"), "JPEG"), ORIGINAL),
        (saved(ORIGINAL.quantize(), "GIF"), ORIGINAL),
        (saved(ORIGINAL.convert("RGBA")), ORIGINAL),
        (saved(Image.new("RGBA", (160, 96), (9, 9, 9, 0))), Image.new("RGB", (160, 96), "white")),
    ],
    ids=["grey", "16-bit", "CMYK", "palette", "opaque", "transparent"],
)
def test_every_colour_mode_gives_what_a_viewer_shows(content, expected):
    image, size = decode(content)
    assert (image.mode, size) == ("RGB", (160, 96))
    assert distance(image, expected) < 3


@pytest.mark.parametrize(("orientation", "degrees"), [(3, 180), (6, 90), (8, 270)])
def test_a_turned_photo_is_upright_and_keeps_its_full_size_when_decoded_small(orientation, degrees):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(ORIGINAL.rotate(degrees, expand=True), "JPEG", exif=exif, quality=95)
    image, size = decode(content, at_least=40)
    assert (image.size, size) == ((80, 48), (160, 96))
    assert distance(image, ORIGINAL.reduce(2)) < 5


@given(st.sampled_from(["JPEG", "PNG", "WEBP"]), st.floats(0, 0.8))
def test_a_cut_off_file_is_never_taken_for_an_image(kind, share):
    content = saved(ORIGINAL, kind)
    with pytest.raises(UnreadableImage):
        decode(content[: int(share * len(content))])
