"""Which tokens may come next: the limits on length, a given prefix, and no repeated n-grams."""

import math

import numpy as np
from fairseq.data import Dictionary
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from mmdial_fairseq.runtime.transfer import upload

_ANY, _NOT_THE_END = -1, -2


class Rules:
    """For a batch of contexts. A prefix overrules the rest, and the longest length overrules it."""

    def __init__(
        self,
        dictionary: Dictionary,
        shortest: np.ndarray,
        longest: np.ndarray,
        prefix: np.ndarray | None,
        ngram_size: int,
    ) -> None:
        self.pad, self.eos, self.ngram_size = dictionary.pad(), dictionary.eos(), ngram_size
        steps = np.arange(longest.max() + 1)
        # For each context and step: the token that it must take, or one of the two marks.
        self.required = np.where(steps < shortest[:, None], _NOT_THE_END, _ANY)
        if prefix is not None:
            prefix = prefix[:, : len(steps)]
            np.copyto(self.required[:, : prefix.shape[1]], prefix, where=prefix != self.pad)
        self.required[steps >= longest[:, None]] = self.eos

    def apply(self, logits: Tensor, contexts: np.ndarray, words: np.ndarray) -> None:
        """Make -inf those logits (B, R, V) that may not follow the beams' `words` (B, R, step)."""
        _, beams, step = words.shape
        required = self.required[contexts, step, None, None].repeat(beams, 1)  # (B, R, 1)
        free = required < 0
        if not free.all():
            forced = upload(np.where(free, self.pad, required), logits.device)
            spared = logits.gather(2, forced)
            logits.masked_fill_(forced != self.pad, -math.inf).scatter_(2, forced, spared)
        banned = [np.full_like(required, self.pad)]
        banned.append(np.where(required == _NOT_THE_END, self.eos, self.pad))
        if 0 < self.ngram_size <= step:
            ngrams = sliding_window_view(words, self.ngram_size, 2)
            latest = words[:, :, None, step + 1 - self.ngram_size :]
            repeating = (ngrams[..., :-1] == latest).all(3)
            banned.append(np.where(repeating & free, ngrams[..., -1], self.pad))
        logits.scatter_(2, upload(np.concatenate(banned, 2), logits.device), -math.inf)
