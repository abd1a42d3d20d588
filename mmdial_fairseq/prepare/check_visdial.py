"""What is said of a directory prepared for VisDial."""

from collections.abc import Iterator

import numpy as np

from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.visdial.layout import vectors_file
from mmdial_fairseq.data.visdial.ragged import load_array


def split_summary(manifest: Manifest, name: str) -> Iterator[str]:
    split = manifest.split(name)
    yield ", ".join(f"{count:,} {what}" for what, count in split.counts.items() if count)
    if split.extra.get("built_options"):
        yield "the file had no answer options, so they were built"
    for feature_set, files in split.features.items():
        shapes = ", ".join(f"{kind} {file.shape}" for kind, file in files.items())
        yield f"feature set '{feature_set}': {shapes}"
    yield f"vocabulary: {len(manifest.vocabulary):,} symbols"
    for table, width in manifest.extra["word_vectors"].items():
        known = np.isfinite(load_array(manifest.directory / vectors_file(table))[:, 0]).sum()
        yield f"{table}: {width} wide, for {known:,} of them"
