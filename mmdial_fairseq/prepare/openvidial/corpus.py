"""`mmdial prepare openvidial`, from start to end."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mmdial_fairseq.data.manifest import MANIFEST, Manifest, Split, tokenizer_file
from mmdial_fairseq.data.openvidial.directory import TASK, open_directory
from mmdial_fairseq.data.openvidial.tokenizer import Tokenizer
from mmdial_fairseq.data.vocabulary import DICTIONARY, Vocabulary, write_symbols
from mmdial_fairseq.files import finish_staging, staged_directory
from mmdial_fairseq.prepare.features import check_values, copy_features
from mmdial_fairseq.prepare.openvidial.raw import RawSplit, find_splits, read_split
from mmdial_fairseq.prepare.openvidial.text import binarize
from mmdial_fairseq.prepare.openvidial.visual import find_features, require_alike
from mmdial_fairseq.prepare.openvidial.vocabulary import VocabularyRequest, choose_vocabulary


def prepare_openvidial(
    raw: Path,
    data: Path,
    *,
    vocab_size: int | None = None,
    tokenizer_from: Path | None = None,
    pretokenized: bool = False,
    copy: bool = False,
    overwrite: bool = False,
) -> Manifest:
    stems = find_splits(raw)
    texts = {name: read_split(raw, stem) for name, stem in stems.items()}
    splits = {name: _describe(raw, stems[name], text) for name, text in texts.items()}

    finish_staging(data, MANIFEST)
    occupied = (data / DICTIONARY).exists() or (data / MANIFEST).exists()
    existing = open_directory(data) if occupied and not overwrite else None
    request = VocabularyRequest(vocab_size, tokenizer_from, pretokenized)
    vocabulary, origin = choose_vocabulary(request, raw, texts.get("train"), existing)
    kept = existing.splits if existing else {}
    manifest = Manifest(data, TASK, vocabulary, kept | splits, origin)
    require_alike(manifest.splits)
    with staged_directory(data, seal=MANIFEST) as staging:
        _write_vocabulary(staging, vocabulary)
        for name, split in splits.items():
            split.counts["tokens"] = binarize(texts[name], Tokenizer.of(vocabulary), staging / name)
            _settle_features(name, split, staging if copy else None, data)
        manifest.save(staging)
    return manifest


def _describe(raw: Path, stem: str, text: RawSplit) -> Split:
    used = np.zeros(len(text.lines), bool)
    used[text.ids] = True
    counts = {
        "turns": len(text.ids),
        "episodes": len(text.episode_sizes),
        "unused_lines": sum(bool(text.lines[id].strip()) for id in np.flatnonzero(~used)),
    }
    return Split(counts, find_features(raw, stem, text))


def _write_vocabulary(directory: Path, vocabulary: Vocabulary) -> None:
    write_symbols(directory, vocabulary.symbols)
    (directory / tokenizer_file(vocabulary.tokenizer)).write_bytes(vocabulary.model)


def _settle_features(name: str, split: Split, staging: Path | None, data: Path) -> None:
    """Check each file where it lies, or copy it by way of `staging`."""
    in_episode_order = split.extra["in_episode_order"] = []
    for feature_set, files in split.features.items():
        for kind, file in files.items():
            if staging:
                copy = copy_features(file, staging / f"{name}.{feature_set}.{kind}.fp16")
                files[kind] = replace(copy, path=data / copy.path.name)
            else:
                check_values(file)
            if ".mmap" in file.path.suffixes:
                in_episode_order.append(files[kind].path.name)
