"""Taking the metadata out of a JPEG or a PNG, since Pillow refuses a file for a fault in it."""

import re

Orienting = dict[str, bytes]
"""The metadata that may say which way is up, under its names in `Image.info`."""

_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_PNG_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")


def without_metadata(content: bytes) -> tuple[bytes, Orienting]:
    if content.startswith(b"\xff\xd8"):
        return _jpeg(content)
    return _png(content) if content.startswith(b"\x89PNG") else (content, {})


def _jpeg(content: bytes) -> tuple[bytes, Orienting]:
    kept, at = [content[:2]], 2
    orienting: Orienting = {}
    while re.fullmatch(rb"\xff[\xc0-\xcf\xdb-\xfe]", content[at : at + 2]):  # up to the scan
        end = at + 2 + max(2, int.from_bytes(content[at + 2 : at + 4]))
        marker, body = content[at + 1], content[at + 4 : end]
        # JFIF's and Adobe's segments say what the colours mean.
        if marker < 0xE0 or (len(body) >= 12 and body.startswith((b"JFIF", b"Adobe"))):
            kept.append(content[at:end])
        elif body.startswith(b"Exif\0\0"):
            orienting.setdefault("exif", body)
        elif body.startswith(_XMP):
            orienting["xmp"] = body.removeprefix(_XMP)
        at = end
    return b"".join([*kept, content[at:]]), orienting


def _png(content: bytes) -> tuple[bytes, Orienting]:
    kept, at = [content[:8]], 8
    orienting: Orienting = {}
    while at < len(content):
        end = at + 12 + int.from_bytes(content[at : at + 4])
        kind, body = content[at + 4 : at + 8], content[at + 8 : end - 4]
        if kind in _PNG_PIXELS:
            kept.append(content[at:end])
        elif kind == b"eXIf":
            orienting["exif"] = body
        elif body.startswith(b"XML:com.adobe.xmp\0"):
            orienting["xmp"] = body
        at = end
    return b"".join(kept), orienting
