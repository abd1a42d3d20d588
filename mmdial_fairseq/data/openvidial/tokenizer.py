"""Between plain text and a vocabulary's symbols."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from mmdial_fairseq.data.vocabulary import BOS, EOS, PAD, SEPARATOR, UNK, Vocabulary
from mmdial_fairseq.errors import InputError

MAX_TURN_TOKENS = 1000


class Tokenizer(ABC):
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary

    @staticmethod
    def of(vocabulary: Vocabulary) -> Tokenizer:
        kind = SentencePiece if vocabulary.tokenizer == "sentencepiece" else MosesBpe
        return kind(vocabulary)

    @abstractmethod
    def split(self, text: str) -> list[str]: ...

    @abstractmethod
    def join(self, symbols: list[str]) -> str: ...

    def to_ids(self, texts: list[str]) -> list[list[int]]:
        """Each turn's ids, with the end of sentence."""
        return [[*(self._ids.get(s, UNK) for s in self.split(text)), EOS] for text in texts]

    def to_text(self, ids: Iterable[int]) -> str:
        return self.join([self.vocabulary.symbols[i] for i in ids if i not in (BOS, PAD, EOS)])

    # fairseq's interface for --bpe

    def encode(self, text: str) -> str:
        return " ".join(self.split(text))

    def decode(self, symbols: str) -> str:
        return f" {SEPARATOR} ".join(self.join(turn.split()) for turn in symbols.split(SEPARATOR))

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.vocabulary.symbols)}


def tidy(text: str) -> str:
    """One line with single spaces."""
    return " ".join(text.split())


def _harmless(text: str) -> str:
    """A model can spell any byte: a NUL would spoil a file, and an escape command a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "\ufffd", text)


class SentencePiece(Tokenizer):
    """Ours. A character that it has not seen is spelt in bytes."""

    @cached_property
    def _model(self) -> Any:
        from sentencepiece import SentencePieceProcessor

        return SentencePieceProcessor(model_proto=self.vocabulary.model)

    def split(self, text: str) -> list[str]:
        return self._model.encode(tidy(text), out_type=str)

    def to_ids(self, texts: list[str]) -> list[list[int]]:
        return self._model.encode([tidy(text) for text in texts], add_eos=True)  # on all cores

    def join(self, symbols: list[str]) -> str:
        return _harmless(tidy(self._model.decode_pieces(symbols))) if symbols else ""


class JoinedPieces(SentencePiece):
    """For text that `--post-process sentencepiece` has joined already, all but its bytes."""

    def decode(self, symbols: str) -> str:
        def spell(run: re.Match[str]) -> str:
            return bytes.fromhex("".join(re.findall("x(..)", run[0]))).decode(errors="replace")

        return _harmless(tidy(re.sub("(?:<0x[0-9A-F]{2}>)+", spell, symbols)))


class MosesBpe(Tokenizer):
    """The OpenViDial authors': Moses tokens with XML escapes, then subword-nmt."""

    @cached_property
    def _encoders(self) -> tuple[Any, Any]:
        from sacremoses import MosesTokenizer
        from subword_nmt.apply_bpe import BPE

        if not self.vocabulary.model:
            raise InputError(
                "New text cannot be tokenized, because the training directory had no BPE codes "
                "(codes.30000.bpe). Put that file there, and resume training for one update."
            )
        return MosesTokenizer("en"), BPE(io.StringIO(self.vocabulary.model.decode()))

    @cached_property
    def _detokenizer(self) -> Any:
        from sacremoses import MosesDetokenizer

        return MosesDetokenizer("en")

    def split(self, text: str) -> list[str]:
        moses, bpe = self._encoders
        return bpe.segment_tokens(moses.tokenize(text))

    def join(self, symbols: list[str]) -> str:
        words = f"{' '.join(symbols)} ".replace("@@ ", "").split()
        return self._detokenizer.detokenize(words)
