"""How a step chooses among the continuations of its beams, as fairseq's strategies do.

Shapes: B contexts, R beams each (one at the first step), C candidates each, V tokens.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from fairseq import search as strategies
from torch import Tensor

from mmdial_fairseq.runtime.transfer import download, upload
from mmdial_fairseq.search.vocabulary import draw, draw_from_nucleus, top_continuations, top_tokens


class Step(NamedTuple):
    logits: Tensor  # (B, R, V), and -inf where the rules forbid a token
    normalizers: Tensor  # (B, R)
    totals: np.ndarray  # (B, R), with any penalty for lack of diversity; -inf for a dead beam
    tokens: np.ndarray  # (B, R, 1 + steps so far)
    contexts: np.ndarray  # (B,): their rows in the batch as it began


class Choices(NamedTuple):
    """Each is (B, C). With groups, C is R, and a group's candidates take its beams' places."""

    totals: np.ndarray
    parents: np.ndarray
    words: np.ndarray
    log_probs: np.ndarray


class Chooser(ABC):
    """It serves one search. Beam r belongs to group r % groups, and each group ends by itself."""

    def __init__(self, strategy: strategies.Search, beams: int) -> None:
        self.strategy, self.beams = strategy, beams
        sampling = isinstance(strategy, strategies.Sampling)
        self.groups: int = beams if sampling else getattr(strategy, "num_groups", 1)

    @abstractmethod
    def choose(self, step: Step) -> Choices: ...


def chooser_for(strategy: strategies.Search, beams: int) -> Chooser:
    kinds: dict[type, type[Chooser]] = {
        strategies.BeamSearch: Best,
        strategies.LengthConstrainedBeamSearch: Best,  # the rules see to the length
        strategies.Sampling: Samples,
        strategies.DiverseBeamSearch: DiverseGroups,
        strategies.DiverseSiblingsSearch: DiverseSiblings,
    }
    return kinds.get(type(strategy), Stock)(strategy, beams)


class Best(Chooser):
    def choose(self, step: Step) -> Choices:
        bases = upload(step.totals, step.logits.device) - step.normalizers
        # Each beam offers one ending at most, so twice the beams leave enough to go on with.
        count = min(2 * self.beams, step.logits[0].numel())
        return _with_log_probs(step, *top_continuations(step.logits, bases, count))


class Samples(Chooser):
    def choose(self, step: Step) -> Choices:
        shape = len(step.totals), self.beams
        logits = step.logits.expand(*shape, -1).flatten(0, 1)
        normalizers = step.normalizers.expand(shape).flatten()
        if self.strategy.sampling_topp > 0:
            drawn = draw_from_nucleus(logits, normalizers, self.strategy.sampling_topp)
        elif self.strategy.sampling_topk > 0:
            best, tokens = top_tokens(logits, normalizers, self.strategy.sampling_topk)
            drawn = tokens.gather(1, draw(best.softmax(1)))
        else:
            drawn = draw(logits.softmax(1, dtype=torch.float32))
        chosen = logits.gather(1, drawn).view(shape) - step.normalizers
        log_probs, words = download(chosen, drawn.view(shape))
        parents = np.broadcast_to(np.arange(step.totals.shape[1]), shape)
        return Choices(step.totals + log_probs, parents, words, log_probs)


class DiverseSiblings(Chooser):
    """After the first step, a token loses in proportion to its rank within its beam."""

    def choose(self, step: Step) -> Choices:
        log_probs, words = _offers(step, 2 * self.beams)
        rate = self.strategy.diversity_rate * (step.tokens.shape[2] > 1)
        ranks = np.arange(1, words.shape[2] + 1, dtype=np.float32)
        totals = log_probs + step.totals[..., None] - ranks * rate
        return _best_offers(totals, words, log_probs, 2 * self.beams)


class DiverseGroups(Chooser):
    """A token that an earlier group has just taken loses more, the more the two have shared."""

    shared: np.ndarray  # for each context: how many tokens each two groups have had in common

    def choose(self, step: Step) -> Choices:
        weight, room = self.strategy.diversity_strength, self.beams // self.groups
        count, live, steps = step.tokens.shape
        if steps == 1:
            self.shared = np.zeros((count, self.groups, self.groups), np.float32)
        # Fewer than `beams` tokens lose anything. If they gain instead, any token may win.
        log_probs, words = _offers(step, self.beams if weight <= 0 else step.logits.size(2))
        costs, found = 1 + self.shared[step.contexts], []
        taken = np.zeros((count, room, self.groups), np.int64)
        for group in range(self.groups):
            own = np.s_[:, group % live :: self.groups]
            same = words[own][..., None, None] == taken[:, None, None, :, :group]
            lost = (same * costs[:, None, None, None, group, :group]).sum((3, 4))
            totals = log_probs[own] + weight * lost + step.totals[own][..., None]
            best = _best_offers(totals, words[own], log_probs[own], room)
            taken[..., group] = np.where(best.totals > -math.inf, best.words, self.strategy.pad)
            found.append(best._replace(parents=best.parents * self.groups + group % live))
        self.shared[step.contexts] += (taken[..., None] == taken[:, :, None]).sum(1)
        return Choices(*(np.stack(each, 2).reshape(count, -1) for each in zip(*found, strict=True)))


class Stock(Chooser):
    """Any other of fairseq's strategies, such as that for constraints, over all the tokens."""

    def choose(self, step: Step) -> Choices:
        totals, tokens, contexts = (upload(each, step.logits.device) for each in step[2:])
        # They take every beam for alive, so a dead one is given padding to choose.
        pad, steps, dead = self.strategy.pad, tokens.size(2) - 1, totals == -math.inf
        log_probs = step.logits - step.normalizers[..., None]
        log_probs.masked_fill_(dead[..., None], -math.inf)[..., pad].masked_fill_(dead, 0)
        totals, words, parents = self.strategy.step(
            steps,
            log_probs.expand(-1, self.beams, -1).contiguous(),
            totals.clamp(min=-1e9)[..., None].expand(-1, -1, steps),
            tokens.flatten(0, 1),
            contexts,
        )
        # At the first step there is one beam, which the strategy has seen copies of.
        parents = parents % tokens.size(1)
        return _with_log_probs(step, totals.masked_fill(words == pad, -math.inf), parents, words)


def _with_log_probs(step: Step, totals: Tensor, parents: Tensor, words: Tensor) -> Choices:
    logits = step.logits.flatten(1).gather(1, words.add(parents, alpha=step.logits.size(2)))
    return Choices(*download(totals, parents, words, logits - step.normalizers.gather(1, parents)))


def _offers(step: Step, count: int) -> list[np.ndarray]:
    """The log-probabilities and the ids (B, R, count) of each beam's best tokens."""
    best = top_tokens(step.logits.flatten(0, 1), step.normalizers.flatten(), count)
    return [each.reshape(*step.totals.shape, -1) for each in download(*best)]


def _best_offers(totals: np.ndarray, words: np.ndarray, log_probs: np.ndarray, k: int) -> Choices:
    order = np.argsort(-totals.reshape(len(totals), -1), stable=True)[:, :k]
    best = np.arange(len(totals))[:, None], *np.divmod(order, totals.shape[2])
    return Choices(totals[best], best[1], words[best], log_probs[best])
