"""How a manifest names feature files, so that DATA can move alone or together with them."""

import logging
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

logger = logging.getLogger(__name__)

_SAMPLED = 2**16  # bytes, at each of a few places in a file


@dataclass(frozen=True)
class Places:
    directory: Path
    samples: dict[str, int]  # absolute path -> the checksum of a sample of that file

    def store(self, path: Path) -> list[str]:
        """The ways to a file: for one outside the directory, absolute and then relative."""
        absolute = os.path.abspath(path)
        relative = os.path.relpath(absolute, os.path.abspath(self.directory))
        if not relative.startswith(".."):
            return [relative]
        if path.exists():
            self.samples[absolute] = _sample(path)
        return [absolute, relative]

    def find(self, ways: list[str]) -> Path:
        """Where the two ways lead to different files, the one that was prepared."""
        paths = [Path(os.path.normpath(self.directory / way)) for way in ways]
        found = [path for path in paths if path.exists()] or paths[:1]
        if len(found) == 1 or found[0].samefile(found[1]):
            return found[0]
        absolute, relative = map(_sample, found)
        if absolute == relative:
            return found[0]
        chosen, other = reversed(found) if relative == self.samples.get(ways[0]) else found
        logger.warning(f"Reading {chosen}, and not {other}. To change that, prepare again.")
        return chosen


def _sample(path: Path) -> int:
    size, checksum = path.stat().st_size, 0
    with path.open("rb") as file:
        for quarter in range(4):
            file.seek(size * quarter // 4)
            checksum = zlib.crc32(file.read(_SAMPLED), checksum)
    return checksum
