"""What `mmdial check` says in the same way for both tasks."""

import hashlib
from dataclasses import dataclass

import numpy as np

from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.prepare.features import blocks

SHARED_SHOWN = 3  # of the episodes or images that two splits share
_SAMPLE, _STRETCH = 1000, 10  # rows read by default, in stretches so that repeated frames show


@dataclass(frozen=True)
class RowStatistics:
    """The rows of a feature file that were read. Reading them refuses bad values."""

    file: FeatureFile
    rows: int
    empty: int
    digests: set[bytes]  # of those that are not empty

    @classmethod
    def of(cls, file: FeatureFile, *, everything: bool) -> RowStatistics:
        file.verify()
        rows = np.arange(len(file))
        if not everything and len(file) > _SAMPLE:
            starts = np.linspace(0, len(file) - _STRETCH, _SAMPLE // _STRETCH).astype(int)
            rows = np.unique(starts[:, None] + np.arange(_STRETCH))
        empty, digests = 0, set()
        for block in blocks(file, rows):
            for row in file.read(block):
                if row.any():
                    digests.add(hashlib.blake2b(row.tobytes(), digest_size=8).digest())
                else:
                    empty += 1
        return cls(file, len(rows), empty, digests)

    def __str__(self) -> str:
        scope = "all" if self.rows == len(self.file) else "a sample of"
        return (
            f"{self.file.shape} {np.dtype(self.file.dtype).name}; of {scope} {self.rows:,} rows, "
            f"{self.empty:,} are empty and {self.rows - self.empty - len(self.digests):,} repeat "
            "another"
        )


def describe_lengths(name: str, lengths: np.ndarray) -> str:
    return (
        f"{name}: mean {lengths.mean():.1f}, median {np.median(lengths):g}, most {lengths.max():,}"
    )
