"""Writing a split's text as fairseq's indexed dataset."""

import itertools
from pathlib import Path

import numpy as np
from fairseq.data.indexed_dataset import MMapIndexedDataset, best_fitting_int_dtype

from mmdial_fairseq.console import track
from mmdial_fairseq.data.openvidial.tokenizer import MAX_TURN_TOKENS, Tokenizer
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.openvidial.raw import RawSplit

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
