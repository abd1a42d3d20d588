"""What `mmdial check` says in the same way for both tasks."""

import hashlib

import numpy as np

from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.prepare.features import blocks

_SAMPLE, _STRETCH = 1000, 10  # rows read by default, in stretches so that repeated frames show


def describe_features(name: str, file: FeatureFile, *, everything: bool) -> str:
    """The shape, and the rows that are empty or repeat another. Reading them refuses bad values."""
    file.verify()
    rows = np.arange(len(file))
    if not everything and len(file) > _SAMPLE:
        starts = np.linspace(0, len(file) - _STRETCH, _SAMPLE // _STRETCH).astype(int)
        rows = np.unique(starts[:, None] + np.arange(_STRETCH))
    empty, seen = 0, set()
    for block in blocks(file, rows):
        for row in file.read(block):
            if row.any():
                seen.add(hashlib.blake2b(row.tobytes(), digest_size=8).digest())
            else:
                empty += 1
    scope = f"all {len(rows):,}" if len(rows) == len(file) else f"a sample of {len(rows):,}"
    return (
        f"{name}: {file.shape} {np.dtype(file.dtype).name}; of {scope} rows, {empty:,} are empty "
        f"and {len(rows) - empty - len(seen):,} repeat another"
    )


def describe_lengths(name: str, lengths: np.ndarray) -> str:
    return (
        f"{name}: mean {lengths.mean():.1f}, median {np.median(lengths):g}, most {lengths.max():,}"
    )
