"""How a manifest finds and recognises feature files, so that DATA can move alone or with them."""

import logging
import os
import zlib
from pathlib import Path

logger = logging.getLogger(__name__)

BLOCK = 2**16  # bytes


def ways_to(path: Path, directory: Path) -> list[str]:
    """For a file outside the directory, the absolute way and then the relative one."""
    absolute = os.path.abspath(path)
    relative = os.path.relpath(absolute, os.path.abspath(directory))
    return [absolute, relative] if relative.startswith("..") else [relative]


def follow(ways: list[str], directory: Path, fingerprint: tuple[int, ...]) -> Path:
    """Where the two ways lead to different files, the one that was prepared."""
    paths = [Path(os.path.normpath(directory / way)) for way in ways]
    found = [path for path in paths if path.exists()] or paths[:1]
    if len(found) == 1 or found[0].samefile(found[1]) or not fingerprint:
        return found[0]
    blocks, prepared, *_ = fingerprint
    absolute, relative = (sampled_checksum(path, blocks) for path in found)
    chosen, other = reversed(found) if absolute != relative == prepared else found
    if absolute != relative:
        logger.warning(f"Reading {chosen}, and not {other}. To change that, prepare again.")
    return chosen


def sampled_checksum(path: Path, blocks: int) -> int:
    """The CRC-32 of that many blocks, spread evenly over the file."""
    size, checksum = path.stat().st_size, 0
    with path.open("rb") as file:
        for block in range(blocks):
            file.seek(size * block // blocks)
            checksum = zlib.crc32(file.read(BLOCK), checksum)
    return checksum
