"""Where things lie in a directory prepared for VisDial, and reading them from there."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.visdial.corpus import Corpus
from mmdial_fairseq.data.visdial.ragged import load_array


def dialogs_folder(split: str) -> str:
    return f"{split}.dialogs"


def features_folder(split: str, feature_set: str) -> str:
    return f"{split}.{feature_set}.features"


def vectors_file(table: str) -> str:
    """`table` is glove or elmo. It has a row for each symbol: NaN for a word that it lacked."""
    return f"{table}.npy"


def dialogs_path(manifest: Manifest, split: str) -> Path:
    return manifest.directory / dialogs_folder(manifest.split_name(split))


def load_corpus(manifest: Manifest, split: str) -> Corpus:
    path = dialogs_path(manifest, split)
    corpus = Corpus.load(path)
    manifest.verify(path.name)
    return corpus


def load_vectors(manifest: Manifest, table: str) -> NDArray[np.float32]:
    manifest.verify(vectors_file(table))
    return load_array(manifest.directory / vectors_file(table))
