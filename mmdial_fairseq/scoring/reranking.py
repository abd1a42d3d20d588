"""Eq. 10 and 11: reranking the N best replies by their mutual information with what is known."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from fairseq import utils

from mmdial_fairseq.data.openvidial.replies import ReplyDataset
from mmdial_fairseq.data.openvidial.turns import TurnImages
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import DialogModel
from mmdial_fairseq.scoring.hypothesis import Hypothesis
from mmdial_fairseq.scoring.nbest import NBestWriter
from mmdial_fairseq.scoring.scorer import SCORERS, Candidates, Scorer
from mmdial_fairseq.scoring.terms import BackwardScorer, VisualScorer
from mmdial_fairseq.search.beam import Search

logger = logging.getLogger(__name__)


class Reranker:
    """The scorers and weights that the MI flags name."""

    def __init__(self, flags: Any, search_flags: Any) -> None:
        self.size = list_size(flags.mi_nbest, search_flags)
        self.backward = BackwardScorer(flags.backward_model) if flags.backward_model else None
        paths = utils.split_paths(flags.discriminator) if flags.discriminator else []
        self.visual = [VisualScorer(path) for path in paths]
        names = flags.mi_terms.split(",") if flags.mi_terms else []
        if unknown := [name for name in names if name not in SCORERS]:
            raise InputError(
                f"--mi-terms {unknown[0]}: no scorer has that name. Give the --user-dir that "
                f"registers it{''.join(f', or choose {name}' for name in SCORERS)}."
            )
        self.own = {name: SCORERS[name]() for name in names}
        # In the order of their weights, after the forward term's. None is a scorer left out.
        visual: Sequence[Scorer | None] = self.visual or [None]
        self.scorers = [self.backward, *visual, *self.own.values()]
        self.weights = parse_weights(flags.mi_weights, list(map(bool, self.scorers)))
        logger.info(f"MI weights: {','.join(f'{weight:.3g}' for weight in self.weights)}")

    @property
    def models(self) -> list[DialogModel]:
        return [model for scorer in self.scorers if scorer for model in scorer.models]

    def rescore(self, forward: Sequence[float], candidates: Candidates) -> Iterator[Hypothesis]:
        """Each candidate with its terms and their weighted sum."""
        columns = [_scores(scorer, candidates) for scorer in self.scorers]
        for ids, *row in zip(candidates.replies, forward, *columns, strict=True):
            score = sum(w * term for w, term in zip(self.weights, row, strict=True) if w)
            visual, own = row[2 : len(row) - len(self.own)], row[len(row) - len(self.own) :]
            yield Hypothesis(
                candidates.tokenizer.to_text(ids),
                score,
                row[0],
                row[1],
                visual if len(visual) > 1 else visual[0],
                dict(zip(self.own, own, strict=True)),
            )


def _scores(scorer: Scorer | None, candidates: Candidates) -> Sequence[float | None]:
    if scorer is None:
        return [None] * len(candidates.replies)
    scores = list(map(float, scorer.score(candidates)))
    if len(scores) != len(candidates.replies) or not all(map(math.isfinite, scores)):
        raise InputError(f"{type(scorer).__name__} must give one finite number for each candidate.")
    return scores


@dataclass(frozen=True)
class RerankedSearch:
    """A search over the replies of `dataset`, in MI order. Each result gains a `hypothesis`."""

    search: Search
    reranker: Reranker
    dataset: ReplyDataset
    images: Mapping[DialogModel, TurnImages]  # for each of the reranker's models
    writer: NBestWriter | None = None

    @property
    def eos(self) -> int:
        return self.search.eos

    @torch.no_grad()
    def generate(self, models: Any, sample: Any, **options: Any) -> list[list[Any]]:
        found = self.search.generate(models, sample, **options)
        lists, indices = [each[: self.reranker.size] for each in found], sample["id"].tolist()
        results = [result for each in lists for result in each]
        positions = self.dataset.positions[indices]
        candidates = Candidates(
            self.dataset.turns.tokenizer,
            contexts=[self.dataset.context(index) for index in indices],
            replies=[result["tokens"].tolist() for result in results],
            owners=[row for row, each in enumerate(lists) for _ in each],
            images={model: images.read(positions) for model, images in self.images.items()},
        )
        forward = [each["score"].item() for each in results]
        for each, scored in zip(results, self.reranker.rescore(forward, candidates), strict=True):
            each.update(score=torch.tensor(scored.score), hypothesis=scored)
        lists = [sorted(each, key=lambda result: -result["hypothesis"].score) for each in lists]
        if self.writer:
            self.writer.write(indices, [[r["hypothesis"] for r in each] for each in lists])
        return lists


def parse_weights(text: str | None, present: Sequence[bool]) -> list[float]:
    """The forward weight and each scorer's, summing to 1. By default all that are present tie."""
    given = [True, *present]
    try:
        weights = [float(part) for part in text.split(",")] if text else [float(g) for g in given]
    except ValueError:
        weights = []
    if len(weights) != len(given):
        raise InputError(
            f"--mi-weights {text}: expected {len(given)} numbers with commas between them: "
            "forward, backward, one for each discriminator, and one for each of --mi-terms."
        )
    if not (all(0 <= weight < math.inf for weight in weights) and sum(weights) > 0):
        raise InputError(f"--mi-weights {text}: none may be negative, and one must be above 0.")
    for flag, weight, there in zip(
        ("--backward-model", "--discriminator"), weights[1:], present, strict=False
    ):
        if weight and not there:
            raise InputError(
                f"--mi-weights {text} gives weight to a scorer that is missing. "
                f"Add {flag}, or make that weight 0."
            )
    return [weight / sum(weights) for weight in weights]


def list_size(mi_nbest: int | None, search_flags: Any) -> int:
    """How many hypotheses to rerank: no more than are found, and no fewer than are shown."""
    size = mi_nbest or search_flags.beam
    if size > search_flags.beam:
        raise InputError(f"--mi-nbest {size} needs a --beam of at least that.")
    if size < min(search_flags.nbest, search_flags.beam) and not search_flags.sampling:
        raise InputError(f"--nbest {search_flags.nbest} needs an --mi-nbest of at least that.")
    return size
