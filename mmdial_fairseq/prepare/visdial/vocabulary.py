"""The words of a training split."""

from collections import Counter

import numpy as np

from mmdial_fairseq.data.visdial.dialogs import Dialogs
from mmdial_fairseq.data.visdial.words import ANY_SCRIPT, tokenize
from mmdial_fairseq.data.vocabulary import SPECIALS, Vocabulary


def build_vocabulary(dialogs: Dialogs, min_count: int, tokenizer: str = ANY_SCRIPT) -> Vocabulary:
    """The words said `min_count` times or more, the commonest first."""
    said = np.concatenate(list(dialogs.said().values()))
    counts: Counter[str] = Counter()
    sentences, uses = np.unique(said, return_counts=True)
    for sentence, times in zip(sentences.tolist(), uses.tolist(), strict=True):
        for word in tokenize(dialogs.text(sentence), tokenizer):
            counts[word] += times
    words = sorted(
        (word for word in counts if counts[word] >= min_count),
        key=lambda word: (-counts[word], word),
    )
    return Vocabulary((*SPECIALS, *words), tokenizer)
