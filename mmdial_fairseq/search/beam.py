"""Beam search. Sampling, diverse beams and constraints change only how a step chooses.

The device finds a step's few candidates, and the host waits for those once. The rest is numpy's.
"""

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypedDict

import numpy as np
import torch
from fairseq import search as strategies
from fairseq.data import Dictionary
from torch import Tensor

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.generators import Generator
from mmdial_fairseq.modules.transformer.softmax import log_normalizer
from mmdial_fairseq.runtime.transfer import upload
from mmdial_fairseq.search.choosers import Step, chooser_for
from mmdial_fairseq.search.rules import Rules


class ScoredTokens(TypedDict):
    """A hypothesis, in the form that fairseq prints."""

    tokens: Tensor
    score: Tensor
    positional_scores: Tensor
    alignment: None


class Search(Protocol):
    @property
    def eos(self) -> int: ...

    def generate(self, models: Any, sample: Any, **options: Any) -> list[list[Any]]:
        """For each sample its hypotheses, best first."""


class _Finished:
    """The best hypotheses that have ended, in each group of beams of each context."""

    def __init__(self, contexts: int, groups: int, room: int, *, replaceable: bool) -> None:
        self.room, self.replaceable = room, replaceable
        self.bars = np.full((contexts, groups), -math.inf, np.float32)  # the score to beat
        self.best: list[list[list[tuple[float, np.ndarray, np.ndarray]]]] = [
            [[] for _ in range(groups)] for _ in range(contexts)
        ]

    def offer(
        self, context: int, group: int, score: float, tokens: np.ndarray, log_probs: np.ndarray
    ) -> None:
        if score > self.bars[context, group]:
            best = self.best[context][group]
            bisect.insort(best, (score, tokens.copy(), log_probs.copy()), key=lambda each: -each[0])
            del best[self.room :]
            if len(best) == self.room:
                self.bars[context, group] = best[-1][0] if self.replaceable else math.inf


@dataclass
class BeamSearch:
    """It takes the arguments of fairseq's `SequenceGenerator`, and `stop`.

    With "best", a search goes on while a live beam scores better so far than the worst of the
    finished ones. With "first", it ends as fairseq's does, once `beam_size` have finished.
    """

    models: Sequence[Generator]
    dictionary: Dictionary
    search_strategy: strategies.Search
    beam_size: int = 5
    stop: Literal["best", "first"] = "best"
    min_len: int = 1
    max_len_a: float = 0
    max_len_b: int = 200
    match_source_len: bool = False
    normalize_scores: bool = True
    len_penalty: float = 1
    unk_penalty: float = 0
    temperature: float = 1
    no_repeat_ngram_size: int = 0
    lm_model: Any = None
    lm_weight: float = 0

    def __post_init__(self) -> None:
        self.eos = self.dictionary.eos()
        self.beams = min(self.beam_size, len(self.dictionary) - 1)

    def generate(self, models: Any, sample: Any, **options: Any) -> list[list[Any]]:
        return self.search(sample["net_input"], **options)

    @torch.no_grad()
    def search(
        self,
        source: Mapping[str, Any],
        prefix_tokens: Tensor | None = None,
        constraints: Tensor | None = None,
    ) -> list[list[ScoredTokens]]:
        device = source["src_tokens"].device
        rules = self._rules(source["src_lengths"], prefix_tokens)
        backbones = [model.backbone for model in self.models]
        states = [backbone.begin(backbone.encode(**source)) for backbone in backbones]
        constraints = None if constraints is None else constraints.cpu()  # read one by one
        self.search_strategy.init_constraints(constraints, self.beams)
        chooser = chooser_for(self.search_strategy, self.beams)
        groups, room = chooser.groups, self.beams // chooser.groups
        contexts = np.arange(len(source["src_tokens"]))  # those still being searched
        finished = _Finished(len(contexts), groups, room, replaceable=self.stop == "best")
        tokens = np.full((len(contexts), 1, 1), backbones[0].start)
        log_probs = np.zeros((len(contexts), 1, 0), np.float32)  # (B, R, step)
        totals = log_probs.sum(2)

        for step in itertools.count():
            logits, normalizers = self._next(upload(tokens, device), states)
            rules.apply(logits, contexts, tokens[..., 1:])
            totals, parents, words, latest = chooser.choose(
                Step(logits, normalizers, totals, tokens, contexts)
            )
            tokens, log_probs = _extend(tokens, parents, words), _extend(log_probs, parents, latest)
            ended, scores = words == self.eos, totals / self._length(step + 1)
            for row, beam in zip(*ended[:, : self.beams].nonzero(), strict=True):
                hypothesis = scores[row, beam], tokens[row, beam, 1:], log_probs[row, beam]
                finished.offer(contexts[row], beam % groups, *hypothesis)

            # There are more candidates than beams, unless groups must keep their places.
            going = (ended & (groups == 1)).argsort(stable=True)[:, : self.beams]
            totals = np.take_along_axis(np.where(ended, -math.inf, totals), going, 1)
            leads = totals.reshape(-1, room, groups).max(1) / self._length(step + 1)
            hopeful = leads > finished.bars[contexts]
            if not len(rows := _close_gaps(hopeful.any(1))):
                break
            kept = torch.from_numpy(rows) if len(rows) < len(contexts) else None
            totals = np.where(np.tile(hopeful, room), totals, -math.inf)[rows]
            contexts, places = contexts[rows], (rows[:, None], going[rows])
            tokens, log_probs = tokens[places], log_probs[places]
            if kept is not None:
                self.search_strategy.prune_sentences(kept)
            self.search_strategy.update_constraints(torch.from_numpy(going[rows]))
            for backbone, state in zip(backbones, states, strict=True):
                backbone.reorder(state, kept, upload(parents[places], device))
        return list(map(self._hypotheses, finished.best))

    def _rules(self, source_lengths: Tensor, prefix: Tensor | None) -> Rules:
        shortest = longest = source_lengths.cpu().numpy()
        if not self.match_source_len:
            longest = (self.max_len_a * longest + self.max_len_b).astype(np.int64)
            shortest = np.full_like(longest, self.min_len)
        longest = longest.clip(max=min(model.max_positions()[1] for model in self.models) - 1)
        opening = None if prefix is None else prefix.cpu().numpy()
        return Rules(self.dictionary, shortest, longest, opening, self.no_repeat_ngram_size)

    def _next(self, tokens: Tensor, states: list[Any]) -> tuple[Tensor, Tensor]:
        """Logits (B, R, V) of the tokens that may follow, and their log-normalizers (B, R)."""
        each = [
            model.backbone.step(state, tokens[..., -1])
            for model, state in zip(self.models, states, strict=True)
        ]
        if self.temperature != 1:
            each = [logits.float() / self.temperature for logits in each]
        logits = each[0]
        if len(each) > 1:  # the sum of the models' probabilities, which normalizing makes a mean
            logits = torch.stack([x.log_softmax(1, dtype=torch.float32) for x in each]).logsumexp(0)
        normalizers = log_normalizer(logits)
        if self.lm_model:
            fluency = self.lm_model.get_normalized_probs(self.lm_model(tokens.flatten(0, 1)), True)
            logits = logits + self.lm_weight * fluency[:, -1]
        logits[:, self.dictionary.unk()].sub_(self.unk_penalty)
        return logits.unflatten(0, tokens.shape[:2]), normalizers.view(tokens.shape[:2])

    def _length(self, tokens: int) -> float:
        return tokens**self.len_penalty if self.normalize_scores else 1

    def _hypotheses(self, groups: list[list[Any]]) -> list[ScoredTokens]:
        found = [
            ScoredTokens(
                tokens=torch.from_numpy(tokens),
                score=torch.from_numpy(log_probs).sum() / self._length(len(tokens)),
                positional_scores=torch.from_numpy(log_probs),
                alignment=None,
            )
            for group in groups
            for _, tokens, log_probs in group
        ]
        if not found:
            raise InputError(
                "The search found no reply: either the constraints do not fit in --max-len-b, or "
                "the model's scores are NaN."
            )
        return sorted(found, key=lambda hypothesis: -hypothesis["score"].item())


def _extend(history: np.ndarray, parents: np.ndarray, latest: np.ndarray) -> np.ndarray:
    return np.concatenate(
        [history[np.arange(len(parents))[:, None], parents], latest[..., None]], 2
    )


def _close_gaps(alive: np.ndarray) -> np.ndarray:
    """The rows that are alive, with the last ones moved into the gaps so that few move."""
    spare = np.flatnonzero(alive).tolist()
    return np.array([row if alive[row] else spare.pop() for row in range(len(spare))])
