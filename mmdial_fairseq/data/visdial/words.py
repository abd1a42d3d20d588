"""How VisDial's text is split into words: lower-cased, then nltk's word tokenizer."""

import unicodedata
from functools import lru_cache

import regex

from mmdial_fairseq.data.vocabulary import Vocabulary
from mmdial_fairseq.scripts import CHARACTER

# A vocabulary names the tokenizer that made it, and new text is always split by that one.
# The other is "words": nltk alone, which knows only spaces and English punctuation.
ANY_SCRIPT = "unicode-words"

STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")
# With the "?" that every stored question ends in, so that a question has one mark.
QUESTION_MARK = regex.compile(r"[？؟]+(?:\?$)?")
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
