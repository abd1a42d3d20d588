"""Prepares one split into a directory, beside those that are there already."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmdial_fairseq.data.manifest import DEFAULT_SET, MANIFEST, SPLIT_ALIASES, Manifest, Split
from mmdial_fairseq.data.visdial.corpus import Corpus
from mmdial_fairseq.data.visdial.dialogs import Dialogs
from mmdial_fairseq.data.visdial.layout import dialogs_folder, features_folder, vectors_file
from mmdial_fairseq.data.vocabulary import DICTIONARY, Vocabulary, read_symbols, write_symbols
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.files import staged_directory
from mmdial_fairseq.prepare.visdial.annotations import with_relevance
from mmdial_fairseq.prepare.visdial.captions import with_dense_captions
from mmdial_fairseq.prepare.visdial.dialogs import read_dialogs
from mmdial_fairseq.prepare.visdial.fields import within
from mmdial_fairseq.prepare.visdial.options import with_built_options
from mmdial_fairseq.prepare.visdial.regions import prepare_regions
from mmdial_fairseq.prepare.visdial.vectors import read_word_vectors
from mmdial_fairseq.prepare.visdial.vocabulary import build_vocabulary


@dataclass(frozen=True)
class Request:
    """The arguments of `mmdial prepare visdial`, which documents them."""

    dialogs: Path
    data: Path
    split: str
    features: Path | None = None
    captions: Path | None = None
    dense: Path | None = None
    glove: Path | None = None
    elmo: Path | None = None
    feature_set: str = DEFAULT_SET
    copy_features: bool = False
    tokenizer_from: Path | None = None
    min_count: int = 5
    options: int = 100
    seed: int = 1
    overwrite: bool = False


def prepare_split(request: Request) -> Manifest:
    data, name = request.data, SPLIT_ALIASES.get(request.split, request.split)
    for flag, value in (("--split", name), ("--feature-set", request.feature_set)):
        if not re.fullmatch(r"\w[\w-]*", value):
            raise InputError(f"{flag} {value!r}: use only letters, digits, _ and -.")
    earlier = Manifest.load(data, "visdial") if (data / MANIFEST).exists() else None
    if not (earlier or name == "train" or request.tokenizer_from):
        raise InputError(
            f"{data} has no vocabulary yet. Prepare --split train first, or give --tokenizer-from."
        )
    dialogs, extra = _read(request)
    manifest = _manifest(request, earlier, dialogs)
    corpus = Corpus.encode(dialogs, manifest.vocabulary)
    feature_sets = manifest.splits[name].features if name in manifest.splits else {}

    # Adding a split never unseals the directory, so a kill cannot cost the other splits.
    with staged_directory(data, seal=None if manifest is earlier else MANIFEST) as staging:
        write_symbols(staging, manifest.vocabulary.symbols)
        for table, path in (("glove", request.glove), ("elmo", request.elmo)):
            if path:
                vectors = read_word_vectors(path, manifest.vocabulary.symbols)
                np.save(staging / vectors_file(table), vectors)
                manifest.extra["word_vectors"][table] = vectors.shape[1]
        if request.features:
            folder = staging / features_folder(name, request.feature_set)
            files = prepare_regions(
                request.features, dialogs.image_ids, folder, copy=request.copy_features
            )
            feature_sets[request.feature_set] = {
                kind: replace(file, path=data / folder.name / file.path.name)
                if file.path.parent == folder
                else file
                for kind, file in files.items()
            }
        corpus.save(staging / dialogs_folder(name))
    manifest.splits[name] = Split(corpus.counts(), feature_sets, extra)
    manifest.save()
    return manifest


def _read(request: Request) -> tuple[Dialogs, dict[str, Any]]:
    dialogs, extra = read_dialogs(request.dialogs), dict[str, Any]()
    if request.dense:
        dialogs = with_relevance(dialogs, request.dense)
    if not len(dialogs.asked()):
        with within(request.dialogs):
            dialogs = with_built_options(dialogs, request.options, request.seed)
        extra["built_options"] = True
    if request.captions:
        dialogs, extra["captions"] = with_dense_captions(dialogs, request.captions)
    return dialogs, extra


def _manifest(request: Request, earlier: Manifest | None, dialogs: Dialogs) -> Manifest:
    """The directory's manifest, or an empty one if the vocabulary is new."""
    if request.tokenizer_from:
        vocabulary = _borrowed(request.tokenizer_from)
    elif earlier and request.split != "train":
        vocabulary = earlier.vocabulary
    else:
        vocabulary = build_vocabulary(dialogs, request.min_count)
    occupied = (request.data / DICTIONARY).exists()
    changes = occupied and read_symbols(request.data) != vocabulary.symbols
    if changes and not request.overwrite:
        raise InputError(
            f"{request.data} has another vocabulary, on which its splits and checkpoints depend. "
            f"Name a new directory, keep it with --tokenizer-from {request.data}, or start afresh "
            "with --overwrite."
        )
    if earlier and not changes:
        return earlier
    return Manifest(request.data, "visdial", vocabulary, extra={"word_vectors": {}})


def _borrowed(source: Path) -> Vocabulary:
    if source.is_dir():
        return Manifest.load(source, "visdial").vocabulary
    from mmdial_fairseq.data.saved import Saved  # imports torch

    card = Saved.read(source).card
    if card.task != "visdial":
        raise InputError(f"{source} is for --task {card.task}, not visdial.")
    return card.vocabulary
