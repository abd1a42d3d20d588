"""Plain beam search. It finds what fairseq's generator finds, with far less work a step."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypedDict

import torch
from fairseq import search
from fairseq.sequence_generator import SequenceGenerator
from torch import Tensor

from mmdial_fairseq.data.vocabulary import EOS, PAD, UNK
from mmdial_fairseq.models.generators import Generator
from mmdial_fairseq.modules.transformer.decoder import SearchState
from mmdial_fairseq.modules.transformer.softmax import log_normalizer


class Hypothesis(TypedDict):
    tokens: Tensor
    score: Tensor
    positional_scores: Tensor
    attention: None
    alignment: None


class Search(Protocol):
    eos: int

    def generate(self, models: Any, sample: Any, **options: Any) -> list[list[Any]]:
        """For each sample its hypotheses, best first."""


class BeamSearch:
    """Takes its settings from a stock generator, and hands that whatever is not plain search."""

    eos = EOS

    def __init__(self, models: Sequence[Generator], stock: SequenceGenerator) -> None:
        self.models, self.stock = models, stock
        self.beams: int = stock.beam_size
        self.plain = (
            type(stock.search) is search.BeamSearch
            and stock.repeat_ngram_blocker is None
            and stock.lm_model is None
            and stock.vocab_size > 2 * self.beams + 2
        )

    def generate(self, models: Any, sample: Any, **options: Any) -> list[list[Any]]:
        if self.plain and all(value is None for value in options.values()):
            return self.search(sample["net_input"])
        if isinstance(self.stock.search, search.DiverseBeamSearch):
            sample = {**sample, "id": None}  # fairseq-fixed's takes the ids for rows of the batch
        return self.stock.generate(models, sample, **options)

    @torch.no_grad()
    def search(self, source: Mapping[str, Any]) -> list[list[Hypothesis]]:
        count, source_length = source["src_tokens"].shape
        limit = int(self.stock.max_len_a * source_length + self.stock.max_len_b)
        limit = min(limit, self.stock.max_len - 1)
        states = [model.decoder.begin(model.encoder(**source)) for model in self.models]
        found: list[list[Hypothesis]] = [[] for _ in range(count)]
        sentences = list(range(count))  # those still being searched
        tokens = source["src_tokens"].new_full((count, 1, 1), EOS)  # (B, R, step + 1)
        totals = torch.zeros(tokens.shape, device=tokens.device)  # running log-probabilities

        for step in range(limit + 1):
            logits, normalizers = self._next(tokens[..., -1], states, step, limit)
            # Each beam offers one ending at most, so twice the beams leave enough to go on with.
            best, parents, words = top_continuations(
                logits, totals[..., -1] - normalizers, 2 * self.beams
            )
            tokens, totals = _extend(tokens, parents, words), _extend(totals, parents, best)
            ended = (words == EOS) & (best != -math.inf)
            for row, column in ended[:, : self.beams].nonzero().tolist():
                if len(found[sentences[row]]) < self.beams:
                    found[sentences[row]].append(
                        self._finish(tokens[row, column], totals[row, column])
                    )

            rows = _close_gaps([len(found[sentence]) < self.beams for sentence in sentences])
            if not rows:
                break
            if len(rows) < len(sentences):
                sentences, kept = [sentences[row] for row in rows], tokens.new_tensor(rows)
                tokens, totals, parents, ended = (x[kept] for x in (tokens, totals, parents, ended))
                for state in states:
                    state.keep(kept)
            going = ended.byte().argsort(dim=1, stable=True)[:, : self.beams]
            tokens, totals = (x.take_along_dim(going[..., None], 1) for x in (tokens, totals))
            for state in states:
                state.follow(parents.gather(1, going))
        return [sorted(each, key=lambda h: -h["score"].item()) for each in found]

    def _next(
        self, last: Tensor, states: list[SearchState], step: int, limit: int
    ) -> tuple[Tensor, Tensor]:
        """Logits (B, R, V) of the tokens that may follow, and their log-normalizers (B, R)."""
        each = [m.decoder.step(last, state) for m, state in zip(self.models, states, strict=True)]
        if self.stock.temperature != 1:
            each = [logits.float() / self.stock.temperature for logits in each]
        logits = each[0]
        if len(each) > 1:  # the sum of the models' probabilities, which normalizing makes a mean
            logits = torch.stack([x.log_softmax(1, dtype=torch.float32) for x in each]).logsumexp(0)
        normalizers = log_normalizer(logits)
        logits[:, PAD] = -math.inf
        logits[:, UNK] -= self.stock.unk_penalty
        if step == limit:
            logits[:, :EOS] = logits[:, EOS + 1 :] = -math.inf
        elif step < self.stock.min_len:
            logits[:, EOS] = -math.inf
        return logits.unflatten(0, last.shape), normalizers.view(last.shape)

    def _finish(self, tokens: Tensor, totals: Tensor) -> Hypothesis:
        length = (len(tokens) - 1) ** self.stock.len_penalty if self.stock.normalize_scores else 1
        return {
            "tokens": tokens[1:],
            "score": totals[-1] / length,
            "positional_scores": totals.diff(),
            "attention": None,
            "alignment": None,
        }


def top_continuations(logits: Tensor, bases: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """The total, the beam and the token (B, k) of each sentence's k best continuations.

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
