"""Beam search. Sampling, diverse beams and constraints change only how a step chooses."""

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypedDict

import torch
from fairseq import search as strategies
from fairseq.data import Dictionary
from torch import Tensor

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.generators import Generator
from mmdial_fairseq.modules.transformer.softmax import log_normalizer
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


@dataclass
class _Finished:
    """The best hypotheses that have ended in one group of beams."""

    room: int
    replaceable: bool
    best: list[tuple[float, Tensor, Tensor]] = field(default_factory=list)

    def admits(self, score: float) -> bool:
        if len(self.best) < self.room:
            return score > -math.inf
        return self.replaceable and score > self.best[-1][0]

    def add(self, score: float, tokens: Tensor, log_probs: Tensor) -> None:
        bisect.insort(self.best, (score, tokens, log_probs), key=lambda each: -each[0])
        del self.best[self.room :]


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
        # Beam r belongs to group r % groups. Each group ends by itself, and so does each sample.
        sampling = isinstance(self.search_strategy, strategies.Sampling)
        self.groups = self.beams if sampling else getattr(self.search_strategy, "num_groups", 1)
        self.plain = len(self.dictionary) > 2 * self.beams and (
            self.match_source_len or type(self.search_strategy) is strategies.BeamSearch
        )

    def generate(self, models: Any, sample: Any, **options: Any) -> list[list[Any]]:
        return self.search(sample["net_input"], **options)

    @torch.no_grad()
    def search(
        self,
        source: Mapping[str, Any],
        prefix_tokens: Tensor | None = None,
        constraints: Tensor | None = None,
    ) -> list[list[ScoredTokens]]:
        backbones = [model.backbone for model in self.models]
        states = [backbone.begin(backbone.encode(**source)) for backbone in backbones]
        rules = self._rules(source["src_lengths"], prefix_tokens)
        self.search_strategy.init_constraints(constraints, self.beams)
        contexts = list(range(len(source["src_tokens"])))  # those still being searched
        room, replaceable = self.beams // self.groups, self.stop == "best"
        finished = [[_Finished(room, replaceable) for _ in range(self.groups)] for _ in contexts]
        tokens = source["src_tokens"].new_full((len(contexts), 1, 1), backbones[0].start)
        log_probs = torch.zeros(len(contexts), 1, 0, device=tokens.device)  # (B, R, step)
        totals = log_probs.sum(2)  # with any penalty for lack of diversity; -inf for a dead beam

        for step in itertools.count():
            logits, normalizers = self._next(tokens, states)
            rules.apply(logits, tokens[..., 1:])
            totals, parents, words = self._choose(logits, normalizers, totals, tokens, contexts)
            chosen = logits.flatten(1).gather(1, parents * logits.size(2) + words)
            log_probs = _extend(log_probs, parents, chosen - normalizers.gather(1, parents))
            tokens, ended = _extend(tokens, parents, words), words == self.eos

            length = self._length(step + 1)
            if places := ended[:, : self.beams].nonzero().tolist():
                scores, texts, parts = (totals / length).tolist(), tokens.cpu(), log_probs.cpu()
                for row, beam in places:
                    group = finished[contexts[row]][beam % self.groups]
                    if group.admits(scores[row][beam]):
                        group.add(scores[row][beam], texts[row, beam, 1:], parts[row, beam])

            # There are more candidates than beams, unless groups must keep their places.
            going = (ended & (self.groups == 1)).byte().argsort(dim=1, stable=True)[:, : self.beams]
            totals = totals.masked_fill(ended, -math.inf).gather(1, going)
            leads = (totals.view(-1, room, self.groups).amax(1) / length).tolist()
            hopeful = [
                list(map(_Finished.admits, finished[context], lead, strict=True))
                for context, lead in zip(contexts, leads, strict=True)
            ]
            if self.groups > 1:
                totals = totals.where(ended.new_tensor(hopeful).repeat(1, room), -math.inf)
            if not (rows := _close_gaps(list(map(any, hopeful)))):
                break
            kept = tokens.new_tensor(rows) if len(rows) < len(contexts) else None
            if kept is not None:
                contexts = [contexts[row] for row in rows]
                tokens, log_probs, totals = tokens[kept], log_probs[kept], totals[kept]
                parents, going = parents[kept], going[kept]
                rules.keep(kept)
                self.search_strategy.prune_sentences(kept)
            tokens, log_probs = (x.take_along_dim(going[..., None], 1) for x in (tokens, log_probs))
            self.search_strategy.update_constraints(going)
            for backbone, state in zip(backbones, states, strict=True):
                backbone.reorder(state, kept, parents.gather(1, going))
        return [self._hypotheses(groups) for groups in finished]

    def _rules(self, source_lengths: Tensor, prefix: Tensor | None) -> Rules:
        shortest, longest = source_lengths, source_lengths
        if not self.match_source_len:
            shortest = torch.full_like(source_lengths, self.min_len)
            longest = (self.max_len_a * source_lengths.double() + self.max_len_b).long()
        longest = longest.clamp(max=min(model.max_positions()[1] for model in self.models) - 1)
        return Rules(self.dictionary, shortest, longest, prefix, self.no_repeat_ngram_size)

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
        logits[:, self.dictionary.unk()] -= self.unk_penalty
        return logits.unflatten(0, tokens.shape[:2]), normalizers.view(tokens.shape[:2])

    def _choose(
        self, logits: Tensor, normalizers: Tensor, totals: Tensor, tokens: Tensor, ids: list[int]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The total, the beam and the token of each context's candidates."""
        if self.plain:
            # Each beam offers one ending at most, so twice the beams leave enough to go on with.
            return top_continuations(logits, totals - normalizers, 2 * self.beams)
        # fairseq's strategies take every beam for alive, so a dead one is given padding to choose.
        pad, step, dead = self.dictionary.pad(), tokens.size(2) - 1, totals == -math.inf
        log_probs = (logits - normalizers[..., None]).masked_fill_(dead[..., None], -math.inf)
        log_probs[..., pad].masked_fill_(dead, 0)
        totals, words, parents = self.search_strategy.step(
            step,
            log_probs.expand(-1, self.beams, -1).contiguous(),
            totals.clamp(min=-1e9)[..., None].expand(-1, -1, step),
            tokens.flatten(0, 1),
            tokens.new_tensor(ids),
        )
        # At the first step there is one beam, which the strategy has seen copies of.
        return totals.masked_fill(words == pad, -math.inf), parents % logits.size(1), words

    def _length(self, tokens: int) -> float:
        return tokens**self.len_penalty if self.normalize_scores else 1

    def _hypotheses(self, groups: list[_Finished]) -> list[ScoredTokens]:
        found = [
            ScoredTokens(
                tokens=tokens,
                score=log_probs.sum() / self._length(len(tokens)),
                positional_scores=log_probs,
                alignment=None,
            )
            for group in groups
            for _, tokens, log_probs in group.best
        ]
        if not found:
            raise InputError(
                "The search found no reply: either the constraints do not fit in --max-len-b, or "
                "the model's scores are NaN."
            )
        return sorted(found, key=lambda hypothesis: -hypothesis["score"].item())


def top_continuations(logits: Tensor, bases: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """The total, the beam and the token (B, k) of each context's k best continuations.

    A total is a logit plus its beam's base. The best lie in the k blocks of tokens with the best
    maxima, so only those blocks are sorted.
    """
    count, _, size = logits.shape
    block = max(b for b in range(1, 65) if size % b == 0 and size // b >= k)
    stride = size // block  # block j holds the tokens j, j + stride, ...
    blocks = logits.view(-1, block, 1, stride).permute(0, 3, 1, 2)
    maxima = torch.max_pool2d(blocks, (block, 1))  # `amax`, but four times as fast in bfloat16
    maxima = maxima.view(count, -1, stride) + bases[..., None]
    chosen = maxima.flatten(1).topk(k).indices
    offsets = stride * torch.arange(block, device=chosen.device)
    places = ((chosen // stride * size + chosen % stride)[..., None] + offsets).view(count, -1)
    candidates = logits.flatten(1).gather(1, places) + bases.gather(1, places // size)
    best, which = candidates.topk(k)
    places = places.gather(1, which)
    return best, places // size, places % size


def _extend(history: Tensor, parents: Tensor, latest: Tensor) -> Tensor:
    return torch.cat([history.take_along_dim(parents[..., None], 1), latest[..., None]], 2)


def _close_gaps(alive: list[bool]) -> list[int]:
    """The rows that are alive, with the last ones moved into the gaps so that few move."""
    spare = [row for row, lives in enumerate(alive) if lives]
    return [row if alive[row] else spare.pop() for row in range(len(spare))]
