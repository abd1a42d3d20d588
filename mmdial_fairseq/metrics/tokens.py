"""How each metric splits a sentence into tokens."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache, partial

import regex

from mmdial_fairseq.scripts import CHARACTER, MARK, WORD

Tokenizer = Callable[[str], list[str]]

# No rule of Moses looks across a space between two letters, and the pieces repeat a great deal.
SAFE_CUT = re.compile("(?<=[a-zA-Z]) (?=[a-zA-Z])")
# What Moses puts spaces around. Its own rule takes a Thai or kana sentence for one word, and
# cuts other words apart at a combining mark or at a letter newer than its tables.
STANDS_ALONE = rf"({CHARACTER}|\p{{L}}{MARK}*(*SKIP)(*FAIL)|[^\p{{Alphabetic}}\p{{Nd}}\s.'`,-])"


@cache
def word_tokenizer(pretokenized: bool) -> Tokenizer:
    """The cased Moses tokens that BLEU and Dist count."""
    if pretokenized:
        return str.split

    from sacremoses import MosesTokenizer

    moses = MosesTokenizer(lang="en")
    moses.PAD_NOT_ISALNUM = regex.compile(STANDS_ALONE), r" \1 "
    # Each call of these two builds a set of thousands of letters.
    moses.islower = cache(moses.islower)
    moses.isanyalpha = cache(moses.isanyalpha)
    tokenize = lru_cache(2**18)(partial(moses.tokenize, escape=False))
    return lambda text: [
        token
        for piece in SAFE_CUT.split(unicodedata.normalize("NFC", text))
        for token in tokenize(piece)
    ]


@cache
def stem_tokenizer() -> Tokenizer:
    """ROUGE's tokens: lower-case words and numbers, stemmed from four characters up."""
    from nltk.stem.porter import PorterStemmer

    stem = cache(PorterStemmer().stem)
    find_words = regex.compile(WORD).findall

    def tokenize(text: str) -> list[str]:
        words = find_words(unicodedata.normalize("NFC", text.casefold()))
        return [stem(word) if len(word) > 3 else word for word in words]

    return tokenize
