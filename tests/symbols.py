"""fairseq's special ids, and a tokenizer for tests that make up their own token ids."""

from mmdial_fairseq.text.tokenizers import Tokenizer
from mmdial_fairseq.text.vocabulary import SPECIALS, Vocabulary

BOS, PAD, EOS, UNK = range(4)


def numbered_words(symbols=40):
    return Tokenizer.of(Vocabulary(SPECIALS + tuple(f"w{i}" for i in range(4, symbols)), "words"))
