"""Learning a vocabulary, and writing a split's text as fairseq's indexed dataset."""

import io
import itertools
from pathlib import Path

import numpy as np
import sentencepiece
from fairseq.data.indexed_dataset import MMapIndexedDataset, best_fitting_int_dtype

from mmdial_fairseq.console import track
from mmdial_fairseq.data.openvidial.tokenizer import MAX_TURN_TOKENS, Tokenizer, tidy
from mmdial_fairseq.data.vocabulary import BOS, EOS, PAD, UNK, Vocabulary
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.openvidial.raw import RawSplit

DEFAULT_SIZE = 30_000
_LEARNED_FROM = 1_000_000  # turns, spread evenly over the split
_CHUNK = 100_000


def learn_vocabulary(split: RawSplit, size: int | None) -> Vocabulary:
    """BPE pieces. By default a small corpus gets fewer, so that each is seen often enough."""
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
            bos_id=BOS,  # the same ids as fairseq's dictionary
            pad_id=PAD,
            eos_id=EOS,
            unk_id=UNK,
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
