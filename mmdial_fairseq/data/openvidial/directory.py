"""Opening DATA, whether `mmdial prepare` or the OpenViDial authors' scripts made it."""

import contextlib
import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from fairseq.data.indexed_dataset import MMapIndexedDataset

from mmdial_fairseq.data.feature_checks import require_own_rows
from mmdial_fairseq.data.features import (
    ID_COLUMNS,
    FeatureFile,
    FeatureStore,
    Reindexed,
    read_column,
)
from mmdial_fairseq.data.manifest import DEFAULT_SET, MANIFEST, Manifest, Split
from mmdial_fairseq.data.openvidial.authors_features import find_mmap, open_mmap
from mmdial_fairseq.data.openvidial.speakers import load_speakers, speaker_keys
from mmdial_fairseq.data.openvidial.turns import Turns
from mmdial_fairseq.data.ragged import offsets_of
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.text.tokenizers import MAX_TURN_TOKENS, Tokenizer
from mmdial_fairseq.text.vocabulary import Vocabulary, read_symbols

TASK = "openvidial"
KINDS = ("features", "objects")
_CURE = "Run `mmdial prepare` again, or copy the directory again."


def open_directory(directory: Path) -> Manifest:
    """The manifest. The authors' directories have none, so it is worked out from their files."""
    listings = sorted(directory.glob("*.sent_num.npy"))
    if (directory / MANIFEST).exists() or not listings:
        return Manifest.load(directory, TASK)
    codes = sorted(directory.glob("codes*.bpe"))
    model = codes[0].read_bytes() if codes else b""
    manifest = Manifest(directory, TASK, Vocabulary(read_symbols(directory), "moses-bpe", model))
    manifest.extra["authors"] = True
    for listing in listings:
        name, sizes = listing.name.removesuffix(".sent_num.npy"), _load_integers(listing)
        split = Split({"turns": int(sizes.sum()), "episodes": len(sizes)}, {DEFAULT_SET: {}})
        manifest.splits[name] = split
        for kind in KINDS:
            try:
                if path := find_mmap(directory, name, kind):
                    file = open_mmap(path, kind, split.counts["turns"])
                    split.features[DEFAULT_SET][kind] = file
            except InputError as fault:
                split.faults[kind] = str(fault)
    return manifest


def text_files(split: str) -> list[str]:
    return [f"{split}.{suffix}" for suffix in ("bin", "idx", "ids.npy", "episodes.npy")]


def load_turns(manifest: Manifest, split: str) -> Turns:
    name = manifest.split_name(split)
    prefix = manifest.directory / name
    tokens, sizes = _load_text(prefix, manifest.tokenizer)
    authors = manifest.extra.get("authors")
    listing = Path(f"{prefix}.sent_num.npy" if authors else f"{prefix}.episodes.npy")
    episode_sizes = _load_integers(listing)
    ids = np.arange(len(sizes)) if authors else _load_integers(Path(f"{prefix}.ids.npy"))
    if not len(sizes) == len(ids) == episode_sizes.sum():
        raise InputError(
            f"{listing} counts {episode_sizes.sum():,} turns, but {prefix}.idx has "
            f"{len(sizes):,}. They must come from one run on one split. {_CURE}"
        )
    offsets = Path(f"{prefix}.offsets.npy")
    starts = np.cumsum(episode_sizes) - episode_sizes
    if authors and offsets.exists() and not np.array_equal(_load_integers(offsets), starts):
        raise InputError(f"{offsets} does not agree with {listing.name}. {_CURE}")
    manifest.verify(*text_files(name))
    names = load_speakers(manifest, name)
    speakers = speaker_keys(names) if names else None
    return Turns(tokens, offsets_of(sizes), manifest.tokenizer, ids, episode_sizes, None, speakers)


def by_position(
    manifest: Manifest, split: str, files: Mapping[str, FeatureFile], turns: Turns
) -> dict[str, FeatureStore]:
    """The split's files, which must be its own, as stores whose rows are turn positions."""

    def rows_used(name: str, file: FeatureFile, its_turns: Turns) -> np.ndarray:
        if file.path.name in manifest.split(name).extra.get("in_episode_order", []):
            return np.arange(len(its_turns))
        return turn_rows(file)[its_turns.ids]

    def subjects(name: str, file: FeatureFile, rows: np.ndarray) -> list[bytes | None]:
        its_turns, positions = load_turns(manifest, name), np.full(len(file), -1)
        positions[rows_used(name, file, its_turns)] = np.arange(len(its_turns))
        return [its_turns[p].tobytes() if p >= 0 else None for p in positions[rows]]

    stores: dict[str, FeatureStore] = {}
    for kind, file in files.items():
        rows = rows_used(split, file, turns)
        require_own_rows(manifest, manifest.split_name(split), file, rows, subjects)
        stores[kind] = Reindexed(file, rows)
    return stores


def turn_rows(file: FeatureFile) -> np.ndarray:
    """Each turn id's row. That is the id itself, unless `image_id` numbers the rows otherwise."""
    rows = np.arange(len(file))
    if file.dataset:
        column = read_column(file.path, *ID_COLUMNS).ravel()
        with contextlib.suppress(ValueError, TypeError):  # names, not numbers
            ids = column.astype(np.int64)
            order = np.argsort(ids, kind="stable")
            if np.array_equal(ids[order] - ids[order[:1]], rows):
                return order
    return rows


def _load_text(prefix: Path, tokenizer: Tokenizer) -> tuple[np.ndarray, np.ndarray]:
    index_path, path = Path(f"{prefix}.idx"), Path(f"{prefix}.bin")
    index = None
    with contextlib.suppress(OSError, AssertionError, ValueError, KeyError, struct.error):
        index = MMapIndexedDataset.Index(str(index_path))
    if index is None or not path.is_file():
        raise InputError(f"{index_path} or its .bin is missing, cut off or not fairseq's. {_CURE}")
    sizes = np.array(index.sizes)
    if not len(sizes) or path.stat().st_size != sizes.sum() * np.dtype(index.dtype).itemsize:
        raise InputError(
            f"{path} is empty or cut off: it disagrees with {index_path.name}. {_CURE}"
        )
    if sizes.max() > MAX_TURN_TOKENS:
        raise InputError(
            f"{path}: turn {sizes.argmax()} has {sizes.max():,} tokens; the limit is "
            f"{MAX_TURN_TOKENS:,}. Shorten it and preprocess again."
        )
    tokens = np.asarray(np.memmap(path, index.dtype, "r"))
    if tokens.max() >= (symbols := len(tokenizer.vocabulary)):
        raise InputError(
            f"{path} uses symbol {tokens.max():,}, but dict.txt has {symbols:,}. "
            f"One of them is damaged, or from another run. {_CURE}"
        )
    ended = tokens[sizes.cumsum() - 1] == tokenizer.eos
    if not ended.all():
        raise InputError(f"{path} is damaged: turn {ended.argmin():,} has no end. {_CURE}")
    return tokens, sizes


def _load_integers(path: Path) -> np.ndarray:
    try:
        values = np.load(path)
    except OSError, ValueError, EOFError:
        raise InputError(f"{path} is missing, cut off or not a plain array. {_CURE}") from None
    if values.ndim != 1 or values.dtype.kind not in "iu" or not len(values) or values.min() < 0:
        raise InputError(f"{path} should be a list of whole numbers from 0 up. {_CURE}")
    return values.astype(np.int64)
