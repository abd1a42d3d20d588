import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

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


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_as_pillow_has_it(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(ORIGINAL, kind, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    for given_as in (content, Image.open(io.BytesIO(content))):
        image, size = decode(given_as)
        assert (size, distance(image, expected)) == (expected.size, 0)


# Orientation 6, and a resolution that is stored as text.
TAGS = struct.pack("<HHII", 0x112, 3, 1, 6) + struct.pack("<HHI4s", 0x11A, 2, 3, b"72")
MISTYPED = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + TAGS + bytes(4)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@given(st.integers(6, len(MISTYPED) - 1), st.integers(0, 255))
def test_faulty_exif_never_stops_an_image(kind, place, byte):
    assert decode(saved(ORIGINAL, kind, exif=MISTYPED))[0].size == (96, 160)
    exif = MISTYPED[:place] + bytes([byte]) + MISTYPED[place + 1 :]
    assert sorted(decode(saved(ORIGINAL, kind, exif=exif))[0].size) == [96, 160]


@given(
    st.sampled_from([b"iCCP", b"zTXt", b"pHYs", b"gAMA", b"sRGB", b"acTL"]),
    st.sampled_from([b"", b"x", b"a\0\0" + zlib.compress(bytes(2**22))]),
)
def test_a_faulty_chunk_never_stops_a_png(kind, body):
    content, chunk = saved(ORIGINAL), struct.pack(">I", len(body)) + kind + body + bytes(4)
    assert distance(decode(content[:33] + chunk + content[33:])[0], ORIGINAL) == 0


@given(
    st.sampled_from(
        [
            b"\xe0JFIF",
            b"\xe2ICC_PROFILE\0",
            b"\xedPhotoshop 3.0\x008BIM",
            b"\xeeAdobe",
        ]
    ),
    st.binary(max_size=6),
)
def test_a_faulty_segment_never_stops_a_jpeg(start, rest):
    content, body = saved(ORIGINAL, "JPEG"), start[1:] + rest
    segment = b"\xff" + start[:1] + struct.pack(">H", len(body) + 2) + body
    assert distance(decode(content[:2] + segment + content[2:])[0], decode(content)[0]) == 0
