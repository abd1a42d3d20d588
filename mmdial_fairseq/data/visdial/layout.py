"""Where things lie in a directory prepared for VisDial."""

from pathlib import Path

from mmdial_fairseq.data.manifest import Manifest


def dialogs_folder(split: str) -> str:
    return f"{split}.dialogs"


def features_folder(split: str, feature_set: str) -> str:
    return f"{split}.{feature_set}.features"


def vectors_file(table: str) -> str:
    """`table` is glove or elmo. It has a row for each symbol: NaN for a word that it lacked."""
    return f"{table}.npy"


def dialogs_path(manifest: Manifest, split: str) -> Path:
    return manifest.directory / dialogs_folder(manifest.split_name(split))
