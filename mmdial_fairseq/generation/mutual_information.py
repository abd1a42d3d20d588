"""Eq. 10 and 11: reranking the N best replies by their mutual information with what is known."""

import math
from collections.abc import Sequence
from typing import Any, TypedDict

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmdial_fairseq.data.openvidial.replies import ReplyBatch
from mmdial_fairseq.data.vocabulary import EOS, PAD
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.generation.beam import Search
from mmdial_fairseq.models.discriminators import Discriminator
from mmdial_fairseq.models.generators import Generator


class Terms(TypedDict):
    """Mean natural log-probabilities per token. A scorer that was not given has none."""

    forward: float
    backward: float | None
    visual: float | list[float] | None  # a list where there are several discriminators


def parse_weights(text: str | None, *, backward: bool, discriminators: int) -> list[float]:
    """Forward, backward, and one for each discriminator, summing to 1. By default all are equal."""
    given = [True, backward, *([True] * discriminators or [False])]
    try:
        weights = [float(part) for part in text.split(",")] if text else [float(g) for g in given]
    except ValueError:
        weights = []
    if len(weights) != len(given):
        raise InputError(
            f"--mi-weights {text}: expected {len(given)} numbers with commas between them: "
            "forward, backward, and one for each discriminator."
        )
    if not (all(0 <= weight < math.inf for weight in weights) and sum(weights) > 0):
        raise InputError(f"--mi-weights {text}: none may be negative, and one must be above 0.")
    for flag, weight, present in zip(
        ("--backward-model", "--discriminator"), weights[1:], given[1:], strict=False
    ):
        if weight and not present:
            raise InputError(
                f"--mi-weights {text} gives weight to a scorer that is missing. "
                f"Add {flag}, or make that weight 0."
            )
    return [weight / sum(weights) for weight in weights]


def list_size(mi_nbest: int | None, search_flags: Any) -> int:
    """How many hypotheses to rerank: no more than are found, and no fewer than are shown."""
    beam, shown = getattr(search_flags, "beam", 5), getattr(search_flags, "nbest", 1)
    size = mi_nbest or beam
    if size > beam:
        raise InputError(f"--mi-nbest {size} needs a --beam of at least that.")
    if size < min(shown, beam) and not getattr(search_flags, "sampling", False):
        raise InputError(f"--nbest {shown} needs an --mi-nbest of at least that.")
    return size


class Reranker:
    """A search whose hypotheses come back in MI order, each with its `terms`."""

    eos = EOS

    def __init__(
        self,
        search: Search,
        backward: Generator | None,
        discriminators: Sequence[Discriminator],
        weights: Sequence[float],
        nbest: int,
    ) -> None:
        self.search, self.backward, self.discriminators = search, backward, discriminators
        self.weights, self.nbest = weights, nbest

    @torch.no_grad()
    def generate(self, models: Any, sample: Any, **options: Any) -> list[list[Any]]:
        lists = [each[: self.nbest] for each in self.search.generate(models, sample, **options)]
        hypotheses = [hypothesis for each in lists for hypothesis in each]
        owners = [row for row, each in enumerate(lists) for _ in each]
        terms = self._terms(sample, hypotheses, torch.tensor(owners))
        weighted = (
            weight * term for weight, term in zip(self.weights, terms, strict=True) if weight
        )
        scores = torch.stack(list(weighted)).sum(0)  # Eq. 10, 11
        for hypothesis, score, row in zip(hypotheses, scores, terms.T.tolist(), strict=True):
            forward, backward, *visual = row
            hypothesis["score"] = score
            hypothesis["terms"] = Terms(
                forward=forward,
                backward=backward if self.backward else None,
                visual=(visual if len(visual) > 1 else visual[0]) if self.discriminators else None,
            )
        return [sorted(each, key=lambda h: -h["score"].item()) for each in lists]

    def _terms(self, sample: ReplyBatch, hypotheses: list[Any], owners: Tensor) -> Tensor:
        """(terms, hypotheses), on the CPU. `owners` has each hypothesis's row in the batch."""
        forward = torch.stack([hypothesis["score"] for hypothesis in hypotheses]).float()
        terms = forward.new_zeros(len(self.weights), len(forward))
        terms[0], owners = forward, owners.to(forward.device)
        padded = pad_sequence(
            [h["tokens"] for h in hypotheses], batch_first=True, padding_value=PAD
        )
        replies, which = padded.unique(dim=0, return_inverse=True)  # replies repeat a great deal
        previous = sample["previous"][owners]
        asked = previous[:, 0] != PAD  # an episode's first turn has no previous one
        if self.backward and asked.any():
            encoded = self.backward.encoder(replies).select(which[asked])
            log_probs = self.backward.log_probs(encoded, previous[asked])
            terms[1, asked] = log_probs.sum(1) / (previous[asked] != PAD).sum(1)
        for number, discriminator in enumerate(self.discriminators):
            images = sample["scorer_images"][number]
            terms[2 + number] = discriminator(replies, images, owners[:, None], which)[:, 0]
        return terms.cpu()
