"""The extraction loop: read, skip what is known, decode, run the network, write."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mmdial_fairseq.console import track
from mmdial_fairseq.data.features import read_column
from mmdial_fairseq.data.image_lists import DIGESTS, ImageList, image_digest, stored_digest
from mmdial_fairseq.data.images import UnreadableImage
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.features.extractors import Extractor
from mmdial_fairseq.features.resumable import Record, ResumableFile

COMMIT_SECONDS = 1.0  # a kill loses this much work, and the batch in progress
MAX_WAITING_COPIES = 1024


@dataclass
class Outcome:
    computed: int = 0
    repeated: int = 0
    resumed: int = 0
    unreadable: dict[str, str] = field(default_factory=dict)
    """The cause, by path. These rows hold zeros, and are tried again by the next run."""


@dataclass
class _Image:
    record: Record
    content: bytes = b""
    original: int | None = None  # an earlier row with the same content
    elsewhere: tuple[Path, int] | None = None  # or a row of another file
    inputs: Any = None
    fault: str | None = None


class ExtractionLoop:
    """Fills the rows of `file` that are not finished yet."""

    def __init__(
        self, file: ResumableFile, images: ImageList, extractor: Extractor, others: Sequence[Path]
    ) -> None:
        """`others` are finished files with the same settings, whose rows are used again."""
        self._elsewhere = {
            digest: (path, row)
            for path in others
            for row, digest in enumerate(read_column(path, DIGESTS).tolist())
        }
        self._file, self._images, self._extractor = file, images, extractor
        self._first_with: dict[bytes, int] = {}
        self._records: dict[int, Record] = {}
        self._faults: dict[int | None, str] = {}
        self._uncommitted: list[Record] = []
        self._committed_at = time.monotonic()
        self._outcome = Outcome()

    def run(self, title: str, batch_size: int, workers: int) -> Outcome:
        rows, links = self._apart_from_links(self._unfinished_rows())
        # Threads suffice: reading, hashing, decoding and scaling all release the GIL.
        with ThreadPoolExecutor(workers) as pool:
            depth = 2 * max(batch_size, workers)
            read = map(self._find_original, _ahead(pool, self._read, rows, depth))
            decoded = track(_ahead(pool, self._decode, read, depth), title, total=len(rows))
            for batch in _batches(decoded, batch_size):
                self._write(batch)
        for row, first in links.items():
            self._write([_Image(self._records[first]._replace(row=row), original=first)])
        self._file.commit(self._uncommitted)
        return self._outcome

    def _path(self, row: int) -> Path:
        return self._images.folder / str(self._images.names[row])

    def _unfinished_rows(self) -> list[int]:
        finished, rows = self._file.finished_rows(), []
        for row, name in enumerate(self._images.names):
            if name is None:
                self._file.copy(self._extractor.layout, None, row)
            elif row in finished and self._is_unchanged(finished[row]):
                self._first_with[finished[row].digest] = row
                self._outcome.resumed += 1
            else:
                rows.append(row)
        return rows

    def _apart_from_links(self, rows: list[int]) -> tuple[list[int], dict[int, int]]:
        """The rows to read, and for each hard link to one of those, that row.

        `mmdial ingest` links the turns that show one photo, and most turns may be such.
        """
        first_of: dict[tuple[int, int], int] = {}
        links = {}
        for row in rows:
            with suppress(OSError):
                status = self._path(row).stat()
                first = first_of.setdefault((status.st_dev, status.st_ino), row)
                if status.st_nlink > 1 and first != row:
                    links[row] = first
        return [row for row in rows if row not in links], links

    def _is_unchanged(self, record: Record) -> bool:
        path = self._path(record.row)
        if path.exists() and _stamp(path) == (record.size, record.modified):
            return True
        return self._read(record.row).record.digest == record.digest  # a copy has a new time

    def _read(self, row: int) -> _Image:
        try:
            stamp, content = _stamp(self._path(row)), self._path(row).read_bytes()
        except OSError as error:
            return _Image(Record(row, 0, 0, b""), fault=error.strerror)
        return _Image(Record(row, *stamp, image_digest(content)), content)

    def _find_original(self, image: _Image) -> _Image:
        if not image.fault:
            first = self._first_with.setdefault(image.record.digest, image.record.row)
            image.original = None if first == image.record.row else first
            image.elsewhere = self._elsewhere.get(stored_digest(image.record.digest))
        return image

    def _decode(self, image: _Image) -> _Image:
        if image.original is None and not (image.fault or image.elsewhere):
            try:
                image.inputs = self._extractor.decode(image.content)
            except UnreadableImage as error:
                image.fault = str(error)
        image.content = b""
        return image

    def _write(self, batch: list[_Image]) -> None:
        new = [image for image in batch if image.inputs is not None]
        results = iter(self._extractor([image.inputs for image in new]) if new else ())
        for image in batch:
            row = image.record.row
            self._records[row] = image.record
            if fault := image.fault or self._faults.get(image.original):
                self._faults[row] = self._outcome.unreadable[str(self._path(row))] = fault
                self._file.copy(self._extractor.layout, None, row)
                continue
            if image.original is not None:
                self._file.copy(self._extractor.layout, image.original, row)
            elif image.elsewhere:
                self._file.write(row, self._stored_row(*image.elsewhere))
            else:
                self._file.write(row, self._checked(next(results), row))
            self._outcome.computed += image.inputs is not None
            self._outcome.repeated += image.inputs is None
            self._uncommitted.append(image.record)
        if time.monotonic() - self._committed_at >= COMMIT_SECONDS:
            self._file.commit(self._uncommitted)
            self._uncommitted, self._committed_at = [], time.monotonic()

    def _stored_row(self, path: Path, row: int) -> dict[str, np.ndarray]:
        with h5py.File(path, "r", locking=False) as file:
            return {name: file[name][row] for name in self._extractor.layout}

    def _checked(self, arrays: dict[str, np.ndarray], row: int) -> dict[str, np.ndarray]:
        if not np.isfinite(arrays["features"]).all():
            raise InputError(
                f"{self._path(row)}: its features are NaN or too large for float16. "
                "Choose another backbone."
            )
        return arrays


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _ahead[Item, Result](
    pool: ThreadPoolExecutor, work: Callable[[Item], Result], items: Iterable[Item], depth: int
) -> Iterator[Result]:
    """Like `pool.map`, but never more than `depth` items ahead of the reader."""
    running: deque[Future[Result]] = deque()
    for item in items:
        running.append(pool.submit(work, item))
        if len(running) > depth:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _batches(images: Iterable[_Image], size: int) -> Iterator[list[_Image]]:
    """Runs of images, each with `size` of them for the network."""
    batch, new = [], 0
    for image in images:
        batch.append(image)
        new += image.inputs is not None
        if new == size or len(batch) - new == MAX_WAITING_COPIES:
            yield batch
            batch, new = [], 0
    yield batch
