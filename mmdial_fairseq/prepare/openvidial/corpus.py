"""`mmdial prepare openvidial`, from start to end."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmdial_fairseq.console import notices
from mmdial_fairseq.data.manifest import MANIFEST, Manifest, Split, tokenizer_file
from mmdial_fairseq.data.openvidial.directory import TASK, open_directory
from mmdial_fairseq.data.openvidial.tokenizer import Tokenizer
from mmdial_fairseq.data.vocabulary import DICTIONARY, Vocabulary, write_symbols
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.files import finish_staging, staged_directory
from mmdial_fairseq.prepare.features import check_values, copy_features
from mmdial_fairseq.prepare.openvidial.raw import TEXT, RawSplit, find_splits, read_split
from mmdial_fairseq.prepare.openvidial.text import binarize, learn_vocabulary
from mmdial_fairseq.prepare.openvidial.visual import find_features, require_alike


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
    train = texts.get("train")
    fingerprint = train and _fingerprint(train)
    if tokenizer_from and vocab_size:
        raise InputError("Give either --tokenizer-from or --vocab-size, not both.")
    source = open_directory(tokenizer_from) if tokenizer_from else existing
    same_corpus = source is not None and source.extra.get("train_text") == fingerprint
    if source and (
        tokenizer_from or (same_corpus and vocab_size in (None, source.extra.get("size")))
    ):
        vocabulary, size = source.vocabulary, source.extra.get("size")
    elif train is None:
        raise InputError(
            f"{raw} has no train{TEXT} to learn a vocabulary from. Add it, or reuse another "
            "directory's vocabulary with --tokenizer-from."
        )
    elif existing:
        raise _in_use(data)
    else:
        notices.print("Learning the vocabulary ...")
        vocabulary, size = learn_vocabulary(train, vocab_size), vocab_size
    if existing and (
        existing.extra.get("authors") or existing.vocabulary.symbols != vocabulary.symbols
    ):
        raise _in_use(data)
    if existing and train is None:  # only further splits are being added
        same_corpus, fingerprint = True, existing.extra.get("train_text")
    pretokenized = pretokenized or (same_corpus and vocabulary.pretokenized)
    vocabulary = replace(vocabulary, pretokenized=pretokenized)

    kept = existing.splits if existing else {}
    manifest = Manifest(
        data, TASK, vocabulary, kept | splits, {"train_text": fingerprint, "size": size}
    )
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


def _fingerprint(train: RawSplit) -> str:
    digest = hashlib.sha256()
    for start in range(0, len(train.lines), 100_000):
        digest.update("\n".join(train.lines[start : start + 100_000]).encode())
    return digest.hexdigest()


def _in_use(data: Path) -> InputError:
    return InputError(
        f"{data} is already prepared, and checkpoints may depend on its vocabulary. Choose another "
        f"DATA, keep the vocabulary with --tokenizer-from {data}, or replace it with --overwrite."
    )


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
