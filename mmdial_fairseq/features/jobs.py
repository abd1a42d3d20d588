"""One feature file to make: whether it is needed, room for it, its shards, its completion."""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
from filelock import FileLock, Timeout
from rich.filesize import decimal

from mmdial_fairseq.data.image_lists import DIGESTS, ImageList, changed_image
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.features.extractors import Extractor, texts
from mmdial_fairseq.features.loop import ExtractionLoop, Outcome
from mmdial_fairseq.features.resumable import Header, ResumableFile, is_extracted, partial_path
from mmdial_fairseq.features.settings import Settings, to_json
from mmdial_fairseq.writing import require_replaceable, write_text

COPY_BYTES = 64 << 20


@dataclass(frozen=True)
class Job:
    out: Path
    images: ImageList
    settings: Settings
    extractor: Extractor

    @cached_property
    def header(self) -> Header:
        ids = {"image_id": ((), "int64")} if self.images.ids is not None else {}
        layout = {**self.extractor.layout, **ids, DIGESTS: ((), "<u8")}
        images = hashlib.sha256(json.dumps(self.images.ids).encode() + self._stamps[:, 0].tobytes())
        return Header(
            to_json(self.settings), layout, len(self._stamps), images.hexdigest().encode()
        )

    @cached_property
    def _stamps(self) -> np.ndarray:
        """For each row, its image's size and when that last changed; zeros if it has none."""
        stamps = np.zeros((len(self.images.names), 2), "<i8")
        for row, name in enumerate(self.images.names):
            if name:
                with suppress(OSError):
                    status = os.stat(os.path.join(self.images.folder, name))
                    stamps[row] = status.st_size, status.st_ctime_ns
        return stamps

    @property
    def captions_path(self) -> Path | None:
        wanted = "captions" in self.header.layout and self.out.suffix == ".h5"  # not for a shard
        return self.out.with_suffix(".captions.json") if wanted else None

    def is_done(self) -> bool:
        """The file is there, and has these settings and images. A newer image may be a copy."""
        if not self.header.describes(self.out):
            return False
        newer = np.flatnonzero(self._stamps[:, 1] > self.out.stat().st_mtime_ns)
        with h5py.File(self.out, "r") as file:
            sizes = file.attrs.get("images")
        if sizes is None:
            return not len(newer)
        return sizes == self.header.images and not changed_image(self.out, self._image, newer)

    def _image(self, row: int) -> Path | None:
        name = self.images.names[row]
        return self.images.folder / name if name else None

    def require_free(self, *, overwrite: bool) -> None:
        """Models may depend on a finished file, and an unfinished one may hold days of work."""
        if self.captions_path:
            require_replaceable(self.captions_path, '"extractor"', "from `mmdial extract`")
        partial = partial_path(self.out)
        for path, is_this_job in (
            (self.out, self.is_done),
            (partial, lambda: self.header.describes(partial)),
        ):
            if not path.exists() or not path.stat().st_size:
                continue
            if not is_extracted(path):
                raise InputError(
                    f"{path} exists, and is not a whole file from `mmdial extract`. Write another "
                    "file beside it (--name, --out), or delete it."
                )
            if not overwrite and not is_this_job():
                raise InputError(
                    f"{path} exists, made from other images or with other settings. Write another "
                    "file beside it (--name, --out), or pass --overwrite."
                )

    def bytes_to_write(self) -> int:
        partial = partial_path(self.out)
        written = 512 * partial.stat().st_blocks if partial.exists() else 0
        return max(0, self.header.bytes - written)

    def shards(self, count: int) -> list[Job]:
        """Runs of consecutive rows, which keep the turns that share a frame together."""
        names, ids = self.images.names, self.images.ids
        edges = [len(names) * index // count for index in range(count + 1)]
        return [
            replace(
                self,
                out=self.out.with_name(f"{self.out.name}.shard{index}of{count}"),
                images=replace(self.images, names=names[start:end], ids=ids and ids[start:end]),
            )
            for index, (start, end) in enumerate(pairwise(edges))
        ]

    def run(
        self, others: Sequence[Path], *, batch_size: int, workers: int, skip_bad: bool
    ) -> Outcome:
        """Fill the file. With unreadable images it stays unfinished, unless `skip_bad`."""
        try:
            with self._lock(timeout=0):
                with ResumableFile(self.out, self.header) as file:
                    if self.images.ids:
                        file.write(0, {"image_id": np.array(self.images.ids)})
                    loop = ExtractionLoop(file, self.images, self.extractor, others)
                    outcome = loop.run(self.out.name, batch_size, workers)
                if skip_bad or not outcome.unreadable:
                    self._finish(file)
                return outcome
        except Timeout as error:
            raise InputError(f"Another `mmdial extract` is writing {self.out}.") from error
        except OSError as error:
            raise InputError(
                f"{self.out}: {error.strerror or error}. The rows done so far are kept: "
                "mend that, and run the command again."
            ) from error

    def join(self, shards: Sequence[Job]) -> bool:
        """Join the shards if they are all there. Returns whether the file is now whole."""
        with self._lock(timeout=-1):
            if self.is_done():  # by a machine that finished at the same time
                return True
            if not all(shard.out.exists() for shard in shards):
                return False
            for shard in shards:
                if not shard.is_done():
                    raise InputError(
                        f"{shard.out} was made with other settings or images. Run that shard "
                        "again with --overwrite and this one's flags, including --precision."
                    )
            check_room([self])
            with ResumableFile(self.out, self.header) as file:
                first = 0
                for shard in shards:
                    shard._copy_into(file, first)
                    first += shard.header.rows
                file.commit([])
            self._finish(file)
            for shard in shards:
                shard.out.unlink()
            return True

    def export_captions(self, path: Path) -> None:
        """Write the captions in DualVD's own layout, for `mmdial prepare visdial --captions`."""
        with h5py.File(self.out, "r") as file:
            ids = file["image_id"][:].tolist() if "image_id" in file else range(self.header.rows)
            data = [
                {"image_id": image_id, "captions": texts(row)}
                for image_id, row in zip(ids, file["captions"][:], strict=True)
            ]
        content = {"split": self.out.stem, "extractor": self.header.extractor, "data": data}
        write_text(path, json.dumps(content))

    def _finish(self, file: ResumableFile) -> None:
        if self.captions_path:
            self.captions_path.unlink(missing_ok=True)  # those of the file that is replaced
        file.finish()

    def _copy_into(self, target: ResumableFile, first: int) -> None:
        with h5py.File(self.out, "r") as file:
            for name in self.header.layout.keys() & file.keys():
                step = max(1, COPY_BYTES // self.header.row_bytes(name))
                for row in range(0, self.header.rows, step):
                    target.write(first + row, {name: file[name][row : row + step]})

    def _lock(self, timeout: float) -> FileLock:
        return FileLock(self.out.with_name(f".{self.out.name}.lock"), timeout=timeout)


def check_room(jobs: Sequence[Job]) -> str:
    """Refuse before starting if the files, all in one folder, cannot fit. Returns the estimate."""
    folder = jobs[0].out.parent
    needed, free = sum(job.bytes_to_write() for job in jobs), shutil.disk_usage(folder).free
    estimate = f"{decimal(needed)} to write in {folder}, where {decimal(free)} is free"
    if needed > free:
        raise InputError(f"No room: {estimate}. Free some space, or lower --max-objects.")
    return estimate
