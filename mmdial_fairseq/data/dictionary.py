"""fairseq dictionaries made from a vocabulary's symbols."""

from collections.abc import Sequence
from typing import Any

from fairseq.data import Dictionary, data_utils
from torch import Tensor

from mmdial_fairseq.data.vocabulary import BOS, EOS, SEPARATOR


class QuickDictionary(Dictionary):
    """A dictionary that does not index a tensor for each token that it prints."""

    def __init__(self, symbols: Sequence[str]) -> None:
        super().__init__()
        self.symbols = list(symbols)
        self.count = [1] * len(symbols)
        self.indices = {symbol: index for index, symbol in enumerate(symbols)}

    def string(self, tensor: Any, *args: Any, **kwargs: Any) -> str:
        flat = isinstance(tensor, Tensor) and tensor.dim() == 1
        return super().string(tensor.tolist() if flat else tensor, *args, **kwargs)


class ContextDictionary(QuickDictionary):
    """Prints the turns of a context with a separator between them."""

    def string(self, tensor: Any, bpe_symbol: str | None = None, **_: Any) -> str:
        turns: list[list[str]] = [[]]
        for token in tensor.tolist():
            if token == EOS:
                turns.append([])
            elif token != BOS:
                turns[-1].append(self.symbols[token])
        return f" {SEPARATOR} ".join(
            data_utils.post_process(" ".join(turn), bpe_symbol) for turn in turns[:-1]
        )
