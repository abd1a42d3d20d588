"""`mmdial prepare openvidial`, from start to end."""

import filecmp
from pathlib import Path

import numpy as np

from mmdial_fairseq.data.manifest import MANIFEST, TOKENIZER_MODEL, Manifest, Split, tokenizer_file
from mmdial_fairseq.data.openvidial.directory import (
    TASK,
    authors_listings,
    open_directory,
    text_files,
)
from mmdial_fairseq.data.openvidial.tokenizer import Tokenizer
from mmdial_fairseq.data.vocabulary import DICTIONARY, write_symbols
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.openvidial.copies import keep_copies, settle_features
from mmdial_fairseq.prepare.openvidial.raw import RawSplit, find_splits, read_split
from mmdial_fairseq.prepare.openvidial.text import binarize
from mmdial_fairseq.prepare.openvidial.visual import find_features, require_alike
from mmdial_fairseq.prepare.openvidial.vocabulary import VocabularyRequest, choose_vocabulary
from mmdial_fairseq.writing import finish_staging, staged_directory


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
    existing = None if overwrite else _existing(data)
    request = VocabularyRequest(vocab_size, tokenizer_from, pretokenized)
    vocabulary, origin = choose_vocabulary(request, raw, texts.get("train"), existing)
    kept, checksums = (existing.splits, existing.checksums) if existing else ({}, {})
    manifest = Manifest(data, TASK, vocabulary, kept | splits, origin, checksums)
    require_alike(manifest.splits)
    with staged_directory(data, seal=MANIFEST) as staging:
        write_symbols(staging, vocabulary.symbols)
        (staging / tokenizer_file(vocabulary.tokenizer)).write_bytes(vocabulary.model)
        for name, split in splits.items():
            split.counts["tokens"] = binarize(texts[name], Tokenizer.of(vocabulary), staging / name)
            manifest.record(*(staging / file for file in text_files(name)))
            settle_features(name, split, staging if copy else None, data)
            if name in kept and _same_turns(name, staging, data):
                keep_copies(kept[name], split, data)
        manifest.save(staging)
    return manifest


def _existing(data: Path) -> Manifest | None:
    if (data / MANIFEST).exists() or authors_listings(data):
        return open_directory(data)
    for name in (DICTIONARY, TOKENIZER_MODEL):
        if (data / name).exists():
            raise InputError(
                f"{data} is no prepared directory, and its {name} would be replaced. "
                "Choose another DATA, or pass --overwrite."
            )
    return None


def _describe(raw: Path, stem: str, text: RawSplit) -> Split:
    used = np.zeros(len(text.lines), bool)
    used[text.ids] = True
    counts = {
        "turns": len(text.ids),
        "episodes": len(text.episode_sizes),
        "unused_lines": sum(bool(text.lines[id].strip()) for id in np.flatnonzero(~used)),
    }
    return Split(counts, find_features(raw, stem, text))


def _same_turns(split: str, staging: Path, data: Path) -> bool:
    names = text_files(split)
    return filecmp.cmpfiles(staging, data, names, shallow=False)[0] == names
