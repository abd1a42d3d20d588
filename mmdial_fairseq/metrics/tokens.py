"""How each metric splits a sentence into tokens."""

import re
from collections.abc import Callable
from functools import cache, partial

Tokenizer = Callable[[str], list[str]]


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
    return partial(moses.tokenize, escape=False)


@cache
def stem_tokenizer() -> Tokenizer:
    """ROUGE's tokens: lower-case letters and digits, stemmed from four characters up."""
    from nltk.stem.porter import PorterStemmer

    stem = cache(PorterStemmer().stem)

    def tokenize(text: str) -> list[str]:
        words = re.findall("[a-z0-9]+", text.lower())
        return [stem(word) if len(word) > 3 else word for word in words]

    return tokenize
