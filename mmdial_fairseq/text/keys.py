"""A number that stands for a name or a short text, however that was typed."""

import hashlib
import unicodedata
import zlib


def key_of(text: str) -> int:
    """The same in any letter case and spacing. It fits an int64, and is 0 only for a blank."""
    plain = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    digest = hashlib.blake2b(plain.encode(errors="replace"), digest_size=7).digest()
    return 1 + int.from_bytes(digest) if plain else 0


def tiebreak_of(text: str) -> int:
    """Orders options whose scores are equal. DATA stores it, so it must not change."""
    return zlib.crc32(text.encode(errors="replace"))
