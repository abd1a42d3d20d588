"""A fairseq dictionary with a tokenizer's symbols and special ids, which prints quickly."""

from itertools import pairwise
from typing import Any

from fairseq.data import Dictionary
from torch import Tensor


class QuickDictionary(Dictionary):
    """fairseq's own indexes a tensor for each token, and prints a context as one sentence."""

    def __init__(self, tokenizer: Any, separator: str) -> None:
        super().__init__()
        self.symbols, self.separator = list(tokenizer.vocabulary.symbols), f" {separator} "
        self.tokenizer = tokenizer
        self.count = [1] * len(self.symbols)
        self.indices = {symbol: index for index, symbol in enumerate(self.symbols)}
        self.bos_index, self.pad_index = tokenizer.bos, tokenizer.pad
        self.eos_index, self.unk_index = tokenizer.eos, tokenizer.unk

    def string(self, tensor: Any, bpe_symbol: str | None = None, **options: Any) -> str:
        if isinstance(tensor, Tensor) and tensor.dim() > 1:
            return super().string(tensor, bpe_symbol, **options)
        ids = tensor.tolist() if isinstance(tensor, Tensor) else list(tensor)
        starts = [0, *(n for n, id in enumerate(ids[:-1], 1) if id == self.eos_index)]
        turns = [ids[start:end] for start, end in pairwise([*starts, len(ids)])]
        return self.separator.join(self.turn(turn, bpe_symbol, **options) for turn in turns)

    def turn(self, ids: list[int], bpe_symbol: str | None, **options: Any) -> str:
        return Dictionary.string(self, ids, bpe_symbol, **options)


class TextDictionary(QuickDictionary):
    """Prints plain text, for a tokenizer whose pieces fairseq could not join."""

    def turn(self, ids: list[int], bpe_symbol: str | None, **options: Any) -> str:
        return self.tokenizer.to_text(ids)
