"""What `mmdial check` and `mmdial prepare` say of a VisDial directory."""

from collections.abc import Iterator
from itertools import chain, combinations

import numpy as np

from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.visdial.corpus import Corpus, dialogs_path, load_corpus, load_vectors
from mmdial_fairseq.data.visdial.regions import split_regions
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.check import SHARED_SHOWN, RowStatistics, describe_lengths
from mmdial_fairseq.prepare.features import require_alike


def split_summary(manifest: Manifest, name: str) -> Iterator[str]:
    split = manifest.split(name)
    yield ", ".join(f"{count:,} {what}" for what, count in split.counts.items() if count)
    if split.extra.get("built_options"):
        yield "the file had no answer options, so they were built"
    for feature_set, files in split.features.items():
        shapes = ", ".join(f"{kind} {file.shape}" for kind, file in files.items())
        yield f"feature set '{feature_set}': {shapes}"


def vocabulary_summary(manifest: Manifest) -> Iterator[str]:
    yield f"vocabulary: {len(manifest.vocabulary):,} symbols"
    for table, width in manifest.extra["word_vectors"].items():
        known = np.isfinite(load_vectors(manifest, table)[:, 0]).sum()
        yield f"{table}: {width} wide, for {known:,} of them"


def report(manifest: Manifest, *, everything: bool) -> Iterator[str]:
    yield from vocabulary_summary(manifest)
    images, unk = {}, manifest.tokenizer.unk
    for name, split in manifest.splits.items():
        corpus = load_corpus(manifest, name)
        if corpus.counts() != split.counts or not _is_consistent(corpus, len(manifest.vocabulary)):
            raise InputError(
                f"{dialogs_path(manifest, name)} is damaged. Prepare split '{name}' again."
            )
        images[name] = corpus.dialogs.image_ids
        yield f"{name}:"
        yield from (
            f"  {line}" for line in chain(split_summary(manifest, name), _text_summary(corpus, unk))
        )
        for feature_set, files in split.features.items():
            for kind, file in files.items():
                yield f"  {kind} ({feature_set}): {RowStatistics.of(file, everything=everything)}"
            split_regions(manifest, name, files, images[name])
    require_alike(manifest.splits)
    for one, other in combinations(images, 2):
        shared = np.intersect1d(images[one], images[other])
        yield f"images in both {one} and {other}: {len(shared):,}"
        yield from (f"  image {image_id}" for image_id in shared[:SHARED_SHOWN])


def _is_consistent(corpus: Corpus, symbols: int) -> bool:
    dialogs = corpus.dialogs
    sentence_ids = (dialogs.questions, dialogs.answers, dialogs.captions, dialogs.options.values)
    return bool(
        len(corpus.tokens) == len(corpus.tiebreaks) == len(dialogs.sentences)
        and corpus.tokens.values.max() < symbols
        and max(ids.max() for ids in sentence_ids) < len(corpus.tokens)
        and bool((dialogs.truth < dialogs.options.lengths()).all())
    )


def _text_summary(corpus: Corpus, unk: int) -> Iterator[str]:
    dialogs, tokens = corpus.dialogs, corpus.tokens
    yield describe_lengths("rounds a dialog", np.diff(dialogs.first_rounds))
    yield describe_lengths("options a round", dialogs.options.lengths(dialogs.asked()))
    unknown = np.add.reduceat(tokens.values == unk, tokens.offsets[:-1], dtype=np.int64)
    for kind, ids in dialogs.said().items():
        if len(ids):
            lengths = tokens.lengths(ids)
            rate = unknown[ids].sum() / lengths.sum()
            yield f"{describe_lengths(f'tokens in {kind}', lengths)}; unknown words: {rate:.2%}"
