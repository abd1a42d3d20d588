"""Which tokens may come next: the limits on length, a given prefix, and no repeated n-grams."""

import math

import torch
from fairseq.data import Dictionary
from torch import Tensor

_ANY, _NOT_THE_END = -1, -2


class Rules:
    """For a batch of contexts. A prefix overrules the rest, and the longest length overrules it."""

    def __init__(
        self,
        dictionary: Dictionary,
        shortest: Tensor,
        longest: Tensor,
        prefix: Tensor | None,
        ngram_size: int,
    ) -> None:
        self.pad, self.eos, self.ngram_size = dictionary.pad(), dictionary.eos(), ngram_size
        steps = torch.arange(int(longest.max()) + 1, device=longest.device)
        # For each context and step: the token that it must take, or one of the two marks.
        self.required = torch.where(steps < shortest[:, None], _NOT_THE_END, _ANY)
        if prefix is not None:
            prefix, opening = prefix[:, : len(steps)], self.required[:, : prefix.size(1)]
            opening.copy_(torch.where(prefix == self.pad, opening, prefix))
        self.required.masked_fill_(steps >= longest[:, None], self.eos)
        self._forcing = (self.required >= 0).any(0).tolist()

    def keep(self, contexts: Tensor) -> None:
        self.required = self.required[contexts]

    def apply(self, logits: Tensor, words: Tensor) -> None:
        """Make -inf those logits (B, R, V) that may not follow the beams' `words` (B, R, step)."""
        step = words.size(2)
        required = self.required[:, step, None]
        logits[..., self.pad] = -math.inf
        if self._forcing[step]:
            forced = required.where(required >= 0, self.pad)[..., None].expand_as(logits[..., :1])
            spared = logits.gather(2, forced)
        logits[..., self.eos].masked_fill_(required == _NOT_THE_END, -math.inf)
        if 0 < self.ngram_size <= step:
            ngrams = words.unfold(2, self.ngram_size, 1)
            latest = words[:, :, None, step + 1 - self.ngram_size :]
            repeating = (ngrams[..., :-1] == latest).all(3)
            logits.scatter_(2, ngrams[..., -1].where(repeating, self.pad), -math.inf)
        if self._forcing[step]:
            logits.masked_fill_(required[..., None] >= 0, -math.inf).scatter_(2, forced, spared)
