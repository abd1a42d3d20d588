"""Prepares one split into a directory, beside those that are there already."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmdial_fairseq.console import notices
from mmdial_fairseq.data.features import FeatureFile, rows_of
from mmdial_fairseq.data.manifest import MANIFEST, SPLIT_ALIASES, Manifest, Split
from mmdial_fairseq.data.visdial.corpus import Corpus, dialogs_folder, features_folder, vectors_file
from mmdial_fairseq.data.visdial.dialogs import Dialogs
from mmdial_fairseq.errors import DamagedDirectory, InputError
from mmdial_fairseq.prepare.directory import (
    checkpoint_vocabulary,
    is_exported,
    require_ours,
    staged_data,
)
from mmdial_fairseq.prepare.visdial.regions import prepare_regions
from mmdial_fairseq.prepare.visdial.sources import Request, gather
from mmdial_fairseq.prepare.visdial.vocabulary import build_vocabulary, read_word_vectors
from mmdial_fairseq.text.tokenizers import ANY_SCRIPT
from mmdial_fairseq.text.vocabulary import (
    DICTIONARY,
    SPECIALS,
    Vocabulary,
    read_symbols,
    write_symbols,
)
from mmdial_fairseq.writing import locked_directory


def prepare_split(request: Request) -> Manifest:
    request = replace(request, split=SPLIT_ALIASES.get(request.split, request.split))
    for flag, value in (("--split", request.split), ("--feature-set", request.feature_set)):
        if not re.fullmatch(r"\w[\w-]*", value):
            raise InputError(f"{flag} {value!r}: use only letters, digits, _ and -.")
    with locked_directory(request.data, MANIFEST):
        require_ours(request.data, "visdial", [MANIFEST, DICTIONARY])
        return _prepare(request, _earlier_manifest(request))


def _earlier_manifest(request: Request) -> Manifest | None:
    if not (request.data / MANIFEST).exists():
        return None
    try:
        return Manifest.load(request.data, "visdial")
    except DamagedDirectory:
        if request.overwrite:
            return None
        raise


def _prepare(request: Request, earlier: Manifest | None) -> Manifest:
    data, name = request.data, request.split
    if not (earlier or name == "train" or request.tokenizer_from):
        raise InputError(
            f"{data} has no vocabulary yet. Prepare --split train first, or give --tokenizer-from."
        )
    dialogs, extra = gather(request, earlier)
    manifest = _manifest(request, earlier, dialogs)
    corpus = Corpus.encode(dialogs, manifest.tokenizer)
    sets = _covering(manifest.splits[name].features, dialogs) if name in manifest.splits else {}
    with staged_data(manifest, adding=manifest is earlier) as staging:
        write_symbols(staging, manifest.vocabulary.symbols)
        for table, path in (("glove", request.glove), ("elmo", request.elmo)):
            if path:
                vectors = read_word_vectors(path, manifest.vocabulary.symbols)
                np.save(staging / vectors_file(table), vectors)
                manifest.record(staging / vectors_file(table))
                manifest.extra["word_vectors"][table] = vectors.shape[1]
        if request.features:
            sets[request.feature_set] = _regions(request, request.features, dialogs, staging)
        corpus.save(staging / dialogs_folder(name))
        manifest.record(staging / dialogs_folder(name))
        manifest.splits[name] = Split(corpus.counts(), sets, extra)
    return manifest


def _regions(
    request: Request, source: Path | list[Path], dialogs: Dialogs, staging: Path
) -> dict[str, FeatureFile]:
    """The split's files, as they will lie once `staging` has moved into DATA."""
    folder = features_folder(request.split, request.feature_set)
    paths = [source] if isinstance(source, Path) else source
    own = [path for path in paths if path.resolve().parent == (request.data / folder).resolve()]
    if own and request.copy_features:
        raise InputError(f"{own[0]} is DATA's own copy already. Leave out --features.")
    files = prepare_regions(source, dialogs.image_ids, staging / folder, copy=request.copy_features)
    files = {kind: file.fingerprinted() for kind, file in files.items()}
    return {
        kind: replace(file, path=request.data / folder / file.path.name)
        if file.path.parent == staging / folder
        else file
        for kind, file in files.items()
    }


def _covering(
    sets: dict[str, dict[str, FeatureFile]], dialogs: Dialogs
) -> dict[str, dict[str, FeatureFile]]:
    """The split's earlier feature sets, but for those that are of other images than it now has."""
    kept = {}
    for name, files in sets.items():
        try:
            if files["objects"].path.exists():  # it may be on another machine's disk
                rows_of(files["objects"].path, dialogs.image_ids)
            kept[name] = files
        except InputError, OSError:
            notices.print(f"Dropped feature set '{name}', which lacks these dialogs' images.")
    return kept


def _manifest(request: Request, earlier: Manifest | None, dialogs: Dialogs) -> Manifest:
    """The directory's manifest, or an empty one if the vocabulary is new."""
    if request.tokenizer_from:
        vocabulary = _borrowed(request.tokenizer_from)
    elif earlier and request.split != "train":
        vocabulary = earlier.vocabulary
    else:
        kept = earlier.vocabulary.tokenizer if earlier and not request.overwrite else ANY_SCRIPT
        vocabulary = build_vocabulary(dialogs, request.min_count, kept)
        if len(vocabulary) == len(SPECIALS):
            raise InputError(
                f"{request.dialogs}: no word is said {request.min_count} times. Lower --min-count."
            )
    occupied = (request.data / DICTIONARY).exists()
    changes = occupied and not (earlier and earlier.vocabulary.symbols == vocabulary.symbols)
    if changes and not request.overwrite and read_symbols(request.data) != vocabulary.symbols:
        raise InputError(
            f"{request.data} has another vocabulary, on which its splits and checkpoints depend. "
            f"Name a new directory, keep it with --tokenizer-from {request.data}, or start afresh "
            "with --overwrite."
        )
    if earlier and not changes:
        return earlier
    if earlier:
        notices.print(f"The vocabulary is new, so {request.data} will hold only {request.split}.")
    return Manifest(request.data, "visdial", vocabulary, extra={"word_vectors": {}})


def _borrowed(source: Path) -> Vocabulary:
    if source.is_dir() and not is_exported(source):
        return Manifest.load(source, "visdial").vocabulary
    return checkpoint_vocabulary(source, "visdial")
