"""How VisDial's text is split into words: lower-cased, then nltk's word tokenizer."""

from functools import lru_cache

STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


def tokenize(text: str) -> list[str]:
    return [word for chunk in text.lower().split() for word in _split(chunk)]


@lru_cache(maxsize=1 << 18)
def _split(chunk: str) -> list[str]:
    """Chunk by chunk, nltk needs no sentence model, and sees each spelling once."""
    from nltk.tokenize import NLTKWordTokenizer

    return NLTKWordTokenizer().tokenize(chunk.translate(STRAIGHT_QUOTES))
