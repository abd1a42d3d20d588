"""Between plain text and a vocabulary's symbols."""

import io
import json
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import regex

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.text.scripts import CHARACTER
from mmdial_fairseq.text.vocabulary import SEPARATOR, Vocabulary

if TYPE_CHECKING:
    from fairseq.data import Dictionary

MAX_TURN_TOKENS = 1000


class Tokenizer(ABC):
    # Our own vocabularies begin with fairseq's special symbols.
    bos, pad, eos, unk = range(4)
    start = eos  # the id that a decoder begins with
    lossy = False  # whether a text may come back changed from its ids

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary

    def __reduce__(self) -> tuple[type, tuple[Vocabulary]]:
        return type(self), (self.vocabulary,)

    @staticmethod
    def of(vocabulary: Vocabulary) -> Tokenizer:
        kinds: dict[str, type[Tokenizer]] = {
            "sentencepiece": SentencePiece,
            "moses-bpe": MosesBpe,
            "pretrained": Pretrained,
        }
        return kinds.get(vocabulary.tokenizer, Words)(vocabulary)

    @abstractmethod
    def split(self, text: str) -> list[str]: ...

    @abstractmethod
    def join(self, symbols: list[str]) -> str: ...

    def to_ids(self, texts: list[str]) -> list[list[int]]:
        """Each turn's ids, with the end of sentence."""
        return [[*self.lookup(self.split(text)), self.eos] for text in texts]

    def lookup(self, symbols: Iterable[str]) -> list[int]:
        return [self._ids.get(symbol, self.unk) for symbol in symbols]

    def to_text(self, ids: Iterable[int]) -> str:
        ids, size = list(ids), len(self.vocabulary)
        return "".join(chr(i - size) for i in ids if i >= size) or self._spell(ids)

    def _spell(self, ids: list[int]) -> str:
        silent = self.bos, self.pad, self.eos
        return self.join([self.vocabulary.symbols[i] for i in ids if i not in silent])

    def verbatim(self, text: str) -> list[int]:
        """Ids beyond the vocabulary, which a `lossy` tokenizer's dictionary prints as this text."""
        return [*(len(self.vocabulary) + ord(c) for c in _harmless(tidy(text))), self.eos]

    @cached_property
    def dictionary(self) -> Dictionary:
        from mmdial_fairseq.compat.dictionary import (  # imports fairseq
            QuickDictionary,
            TextDictionary,
        )

        return (TextDictionary if self.lossy else QuickDictionary)(self, SEPARATOR)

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


class Pretrained(Tokenizer):
    """A Hugging Face tokenizer. The vocabulary's model is its JSON, with our special ids."""

    lossy = True

    def __init__(self, vocabulary: Vocabulary) -> None:
        import tokenizers

        super().__init__(vocabulary)
        stored = json.loads(vocabulary.model)
        self.bos, self.pad, self.eos, self.unk, self.start = stored["ids"]
        self._model = tokenizers.Tokenizer.from_str(stored["tokenizer"])
        self._model.no_padding()
        self._model.no_truncation()
        self._model.encode_special_tokens = True  # a typed "</s>" stays text

    def split(self, text: str) -> list[str]:
        return [self.vocabulary.symbols[i] for i in self.to_ids([text])[0][:-1]]

    def to_ids(self, texts: list[str]) -> list[list[int]]:
        found = self._model.encode_batch_fast(list(map(tidy, texts)), add_special_tokens=False)
        marks = self.pad, self.eos  # a unigram model can still find these inside a text
        return [[*(self.unk if i in marks else i for i in each.ids), self.eos] for each in found]

    def join(self, symbols: list[str]) -> str:
        return self.to_text(self.lookup(symbols))

    def _spell(self, ids: list[int]) -> str:
        return _harmless(tidy(self._model.decode(ids)))


class Words(Tokenizer):
    """VisDial's: lower-cased, then split by nltk."""

    lossy = True

    def split(self, text: str) -> list[str]:
        return tokenize(text, self.vocabulary.tokenizer)

    def join(self, symbols: list[str]) -> str:
        from nltk.tokenize import TreebankWordDetokenizer

        return SPACED_CHARACTER.sub(r"\1", TreebankWordDetokenizer().detokenize(symbols))


# The name of `Words` in a vocabulary. As "words", it knows only spaces and English marks.
ANY_SCRIPT = "unicode-words"
STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")
# With the "?" that every stored question ends in, so that a question has one mark.
QUESTION_MARK = regex.compile(r"[？؟]+(?:\?$)?")
SPACED_CHARACTER = regex.compile(rf"({CHARACTER}) (?={CHARACTER}|\p{{P}})")
STANDS_ALONE = regex.compile(rf"{CHARACTER}|(?!\p{{ASCII}})\p{{P}}")


def tokenize(text: str, tokenizer: str = ANY_SCRIPT) -> list[str]:
    text = text.lower()
    if not text.isascii():
        text = text.translate(STRAIGHT_QUOTES)
        if tokenizer == ANY_SCRIPT:
            text = QUESTION_MARK.sub("?", unicodedata.normalize("NFC", text))
            text = STANDS_ALONE.sub(r" \g<0> ", text)
    return [word for chunk in text.split() for word in _split(chunk)]


def sentence_limit(vocabulary: Vocabulary) -> int:
    """The tokens that are read of a sentence: the paper's 20 words, or 60 characters."""
    commonest = vocabulary.symbols[:100]
    characters = sum(bool(regex.fullmatch(CHARACTER, symbol)) for symbol in commonest)
    return 60 if vocabulary.tokenizer == ANY_SCRIPT and characters > len(commonest) / 2 else 20


@lru_cache(maxsize=1 << 18)
def _split(chunk: str) -> list[str]:
    """Chunk by chunk, nltk needs no sentence model, and sees each spelling once."""
    from nltk.tokenize import NLTKWordTokenizer

    return NLTKWordTokenizer().tokenize(chunk)
