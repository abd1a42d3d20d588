"""`mmdial prepare openvidial`, from start to end."""

import filecmp
import itertools
from pathlib import Path

import numpy as np
from fairseq.data.indexed_dataset import MMapIndexedDataset, best_fitting_int_dtype

from mmdial_fairseq.console import track
from mmdial_fairseq.data.manifest import MANIFEST, Manifest, Split, tokenizer_file
from mmdial_fairseq.data.openvidial.directory import TASK, text_files
from mmdial_fairseq.data.openvidial.speakers import SPEAKERS, speaker_keys
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.directory import require_ours, staged_data
from mmdial_fairseq.prepare.features import require_alike
from mmdial_fairseq.prepare.openvidial.features import find_features, keep_copies, settle_features
from mmdial_fairseq.prepare.openvidial.raw import RawSplit, find_splits, read_split
from mmdial_fairseq.prepare.openvidial.vocabulary import VocabularyRequest, choose_vocabulary
from mmdial_fairseq.text.tokenizers import MAX_TURN_TOKENS, Tokenizer
from mmdial_fairseq.text.vocabulary import DICTIONARY, write_symbols
from mmdial_fairseq.writing import locked_directory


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

    with locked_directory(data, MANIFEST):
        names = [MANIFEST, DICTIONARY, *(file for name in splits for file in text_files(name))]
        prepared = require_ours(data, TASK, names)
        existing = Manifest.load(data) if prepared and not overwrite else None
        request = VocabularyRequest(vocab_size, tokenizer_from, pretokenized)
        vocabulary, origin = choose_vocabulary(request, raw, texts.get("train"), existing)
        kept, checksums = (existing.splits, existing.checksums) if existing else ({}, {})
        manifest = Manifest(data, TASK, vocabulary, kept | splits, origin, checksums)
        require_alike(manifest.splits)
        with staged_data(manifest) as staging:
            write_symbols(staging, vocabulary.symbols)
            (staging / tokenizer_file(vocabulary.tokenizer)).write_bytes(vocabulary.model)
            for name, split in splits.items():
                split.counts["tokens"] = binarize(texts[name], manifest.tokenizer, staging / name)
                manifest.record(*(staging / file for file in text_files(name)))
                if speakers := texts[name].speakers:
                    path = staging / f"{name}{SPEAKERS}"
                    path.write_text("\n".join([*speakers, ""]), encoding="utf-8", newline="\n")
                    manifest.record(path)
                settle_features(name, split, staging if copy else None, data)
                if name in kept and _same_turns(name, staging, data):
                    keep_copies(kept[name], split, data)
    return manifest


def _describe(raw: Path, stem: str, text: RawSplit) -> Split:
    used = np.zeros(len(text.lines), bool)
    used[text.ids] = True
    counts = {
        "turns": len(text.ids),
        "episodes": len(text.episode_sizes),
        "unused_lines": sum(bool(text.lines[id].strip()) for id in np.flatnonzero(~used)),
    }
    if text.speakers:
        counts["speakers"] = int(np.count_nonzero(np.unique(speaker_keys(text.speakers))))
    return Split(counts, find_features(raw, stem, text))


def _same_turns(split: str, staging: Path, data: Path) -> bool:
    names = text_files(split)
    return filecmp.cmpfiles(staging, data, names, shallow=False)[0] == names


_CHUNK = 100_000


def binarize(split: RawSplit, tokenizer: Tokenizer, prefix: Path) -> int:
    """Write the turns in episode order, and return the number of tokens."""
    dtype = best_fitting_int_dtype(len(tokenizer.vocabulary))
    sizes: list[int] = []
    with Path(f"{prefix}.bin").open("wb") as file:
        for start in track(range(0, len(split.ids), _CHUNK), f"Binarizing {prefix.name}"):
            ids = split.ids[start : start + _CHUNK].tolist()
            turns = tokenizer.to_ids([split.lines[id] for id in ids])
            for id, turn in zip(ids, turns, strict=True):
                if len(turn) > MAX_TURN_TOKENS:
                    raise InputError(
                        f"{split.path}, line {id + 1}: this turn has {len(turn):,} tokens; "
                        f"the limit is {MAX_TURN_TOKENS:,}. Shorten it."
                    )
            sizes += map(len, turns)
            file.write(np.fromiter(itertools.chain.from_iterable(turns), dtype).tobytes())
    with MMapIndexedDataset.Index.writer(f"{prefix}.idx", dtype) as index:
        index.write(sizes)
    for name, values in {"ids": split.ids, "episodes": split.episode_sizes}.items():
        np.save(f"{prefix}.{name}.npy", values.astype(np.int32))
    return sum(sizes)
