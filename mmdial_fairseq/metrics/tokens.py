"""How each metric splits a sentence into tokens."""

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial

Tokenizer = Callable[[str], list[str]]

# No rule of Moses looks across a space between two letters, and the pieces repeat a great deal.
SAFE_CUT = re.compile("(?<=[a-zA-Z]) (?=[a-zA-Z])")


@cache
def word_tokenizer(pretokenized: bool) -> Tokenizer:
    """The cased Moses tokens that BLEU and Dist count."""
    if pretokenized:
        return str.split

    from sacremoses import MosesTokenizer

    moses = MosesTokenizer(lang="en")
    # Each call of these two builds a set of thousands of letters.
    moses.islower = cache(moses.islower)
    moses.isanyalpha = cache(moses.isanyalpha)
    tokenize = lru_cache(2**18)(partial(moses.tokenize, escape=False))
    return lambda text: [token for piece in SAFE_CUT.split(text) for token in tokenize(piece)]


@cache
def stem_tokenizer() -> Tokenizer:
    """ROUGE's tokens: lower-case letters and digits, stemmed from four characters up."""
    from nltk.stem.porter import PorterStemmer

    stem = cache(PorterStemmer().stem)

    def tokenize(text: str) -> list[str]:
        words = re.findall("[a-z0-9]+", text.lower())
        return [stem(word) if len(word) > 3 else word for word in words]

    return tokenize
