"""Which vocabulary DATA gets: that of --tokenizer-from, the one that it has, or a new one."""

import hashlib
import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import sentencepiece

from mmdial_fairseq.console import notices
from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.openvidial.directory import TASK, open_directory
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.directory import checkpoint_vocabulary, is_exported
from mmdial_fairseq.prepare.openvidial.raw import TEXT, RawSplit
from mmdial_fairseq.text.tokenizers import Tokenizer, tidy
from mmdial_fairseq.text.vocabulary import Vocabulary

DEFAULT_SIZE = 30_000
_LEARNED_FROM = 1_000_000  # turns, spread evenly over the split


@dataclass(frozen=True)
class VocabularyRequest:
    size: int | None = None
    tokenizer_from: Path | None = None
    pretokenized: bool = False


def choose_vocabulary(
    request: VocabularyRequest, raw: Path, train: RawSplit | None, existing: Manifest | None
) -> tuple[Vocabulary, dict[str, Any]]:
    """The vocabulary, and what the manifest keeps of its origin. That of `existing` must stay."""
    if request.tokenizer_from and request.size:
        raise InputError("Give either --tokenizer-from or --vocab-size, not both.")
    # With no training text, further splits are being added to those that are there.
    text = _fingerprint(train) if train else existing and existing.extra.get("train_text")
    source = _source(request.tokenizer_from) if request.tokenizer_from else existing
    if source is None:
        if train is None:
            raise InputError(
                f"{raw} has no train{TEXT} to learn a vocabulary from. Add it, or take that of "
                "another DATA or a checkpoint with --tokenizer-from."
            )
        learned = replace(_learn(train, request.size), pretokenized=request.pretokenized)
        return learned, {"train_text": text, "size": request.size}

    same_text = [m for m in (source, existing) if m and m.extra.get("train_text") == text]
    size = source.extra.get("size")
    as_asked = request.tokenizer_from or (same_text and request.size in (None, size))
    if existing and not (as_asked and existing.vocabulary.symbols == source.vocabulary.symbols):
        raise InputError(
            f"{existing.directory} is already prepared, and checkpoints may depend on its "
            "vocabulary. Choose another DATA, keep the vocabulary with --tokenizer-from "
            f"{existing.directory}, or replace it with --overwrite."
        )
    pretokenized = request.pretokenized or any(m.vocabulary.pretokenized for m in same_text)
    return replace(source.vocabulary, pretokenized=pretokenized), {"train_text": text, "size": size}


def _source(path: Path) -> Manifest:
    """A checkpoint stands for a directory that holds only its vocabulary."""
    if path.is_dir() and not is_exported(path):
        return open_directory(path)
    return Manifest(path, TASK, checkpoint_vocabulary(path, TASK))


def _fingerprint(train: RawSplit) -> str:
    digest = hashlib.sha256()
    for start in range(0, len(train.lines), 100_000):
        digest.update("\n".join(train.lines[start : start + 100_000]).encode())
    return digest.hexdigest()


def _learn(split: RawSplit, size: int | None) -> Vocabulary:
    """BPE pieces. By default a small corpus gets fewer, so that each is seen often enough."""
    notices.print("Learning the vocabulary ...")
    step = -(-len(split.lines) // _LEARNED_FROM)
    lines = [line for line in map(tidy, split.lines[::step]) if line]
    if not lines:
        raise InputError(f"{split.path} has no text to learn a vocabulary from.")
    if size is None:
        words = len({word for line in lines for word in line.split()})
        characters = len(set().union(*lines))
        size = min(DEFAULT_SIZE, (1000 + characters + words // 2) // 64 * 64)
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            byte_fallback=True,
            normalization_rule_name="identity",
            max_sentence_length=2**14,
            bos_id=Tokenizer.bos,  # the same ids as fairseq's dictionary
            pad_id=Tokenizer.pad,
            eos_id=Tokenizer.eos,
            unk_id=Tokenizer.unk,
            minloglevel=2,
        )
    except RuntimeError as error:
        raise InputError(
            f"{split.path}: no vocabulary of {size:,} could be learned. It needs 260 symbols and "
            f"one for each common character: raise --vocab-size. ({error})"
        ) from None
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    symbols = tuple(pieces.id_to_piece(list(range(len(pieces)))))
    return Vocabulary(symbols, "sentencepiece", model.getvalue())
