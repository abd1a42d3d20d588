"""Eq. 10 and 11: reranking the N best replies by their mutual information with what is known."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import torch
from fairseq import utils

from mmdial_fairseq.data.openvidial.replies import ReplyDataset
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import DialogModel
from mmdial_fairseq.scoring.hypothesis import Hypothesis, visual_names
from mmdial_fairseq.scoring.nbest import NBestWriter
from mmdial_fairseq.scoring.scorer import Candidates, Ids, Scorer
from mmdial_fairseq.scoring.terms import BackwardScorer, VisualScorer
from mmdial_fairseq.search.beam import Search

logger = logging.getLogger(__name__)


class Reranker:
    """The scorers and weights that the MI flags name."""

    def __init__(self, flags: Any, own: Mapping[str, Scorer]) -> None:
        """`own` has the further terms, by name."""
        self.backward = BackwardScorer(flags.backward_model) if flags.backward_model else None
        paths = utils.split_paths(flags.discriminator) if flags.discriminator else []
        self.visual, self.own = [VisualScorer(path) for path in paths], own
        visual: Sequence[Scorer | None] = self.visual or [None]
        # In the order of their weights, after the forward term's. None is a scorer left out.
        self.scorers: dict[str, Scorer | None] = {"backward": self.backward}
        self.scorers |= zip(visual_names(len(visual)), visual, strict=True)
        if taken := own.keys() & {"forward", *self.scorers}:
            raise InputError(f"The name {taken.pop()} is one of MI's own terms. Choose another.")
        self.scorers |= own
        present = [scorer is not None for scorer in self.scorers.values()]
        self.weights = parse_weights(flags.mi_weights, present)
        logger.info(f"MI weights: {','.join(f'{weight:.3g}' for weight in self.weights)}")

    @property
    def models(self) -> list[DialogModel]:
        given = (scorer for scorer in self.scorers.values() if scorer is not None)
        return [model for scorer in given for model in scorer.models]

    def rescore(self, forward: Sequence[float], candidates: Candidates) -> Iterator[Hypothesis]:
        """Each candidate with its terms and their weighted sum."""
        terms: dict[str, Any] = {"forward": forward}
        for name, scorer in self.scorers.items():
            if scorer is not None:
                terms[name] = _scores(name, scorer, replace(candidates, terms=dict(terms)))
        columns = [terms.get(name, [None] * len(forward)) for name in self.scorers]
        for text, *row in zip(candidates.replies, forward, *columns, strict=True):
            score = sum(w * term for w, term in zip(self.weights, row, strict=True) if w)
            visual, own = row[2 : len(row) - len(self.own)], row[len(row) - len(self.own) :]
            yield Hypothesis(
                text,
                score,
                row[0],
                row[1],
                visual if len(visual) > 1 else visual[0],
                dict(zip(self.own, own, strict=True)),
            )


def _scores(name: str, scorer: Scorer, candidates: Candidates) -> list[float]:
    scores = list(scorer.score(candidates))
    with suppress(TypeError, ValueError):
        if len(scores) == len(candidates.replies) and all(map(math.isfinite, scores)):
            return list(map(float, scores))
    raise InputError(f"The term {name} must give one finite number for each candidate.")


class ImageReader(Protocol):
    def read(self, positions: np.ndarray) -> Any: ...


@dataclass(frozen=True)
class Contexts:
    """The samples of `dataset`, with what each of the scorers' models needs of their images."""

    dataset: ReplyDataset
    images: Mapping[DialogModel, ImageReader]

    def candidates(
        self,
        indices: Sequence[int],
        lists: Sequence[Sequence[str]],
        generated: Sequence[Ids] | None = None,
    ) -> Candidates:
        turns, positions = self.dataset.turns, self.dataset.positions[list(indices)]
        # A scorer may read more of a dialog about one image than the generator does.
        whole = [range(turns.opening[position], position) for position in positions]
        return Candidates(
            turns,
            contexts=whole if turns.captioned else list(map(self.dataset.context, indices)),
            positions=positions.tolist(),
            replies=[text for texts in lists for text in texts],
            owners=[row for row, texts in enumerate(lists) for _ in texts],
            images={model: images.read(positions) for model, images in self.images.items()},
            generated=generated,
        )


@dataclass(frozen=True)
class RerankedSearch:
    """A search whose `size` best results come in MI order. Each gains a `hypothesis`."""

    search: Search
    size: int
    reranker: Reranker
    contexts: Contexts
    writer: NBestWriter | None = None

    @property
    def eos(self) -> int:
        return self.search.eos

    @torch.no_grad()
    def generate(self, models: Any, sample: Any, **options: Any) -> list[list[Any]]:
        found = self.search.generate(models, sample, **options)
        lists, indices = [each[: self.size] for each in found], sample["id"].tolist()
        results = [result for each in lists for result in each]
        to_text = self.contexts.dataset.turns.tokenizer.to_text
        candidates = self.contexts.candidates(
            indices,
            [[to_text(result["tokens"].tolist()) for result in each] for each in lists],
            [result["tokens"].tolist() for result in results],
        )
        forward = [each["score"].item() for each in results]
        for each, scored in zip(results, self.reranker.rescore(forward, candidates), strict=True):
            each.update(score=torch.tensor(scored.score), hypothesis=scored)
        lists = [sorted(each, key=lambda result: -result["hypothesis"].score) for each in lists]
        if self.writer:
            self.writer.write(indices, [[r["hypothesis"] for r in each] for each in lists])
        return lists


def parse_weights(text: str | None, present: Sequence[bool]) -> list[float]:
    """The forward weight and each scorer's, scaled so that their sizes sum to 1.

    A scorer that is not present may be given 0, or be passed over. By default the others tie.
    """
    given = [True, *present]
    try:
        weights = [float(part) for part in text.split(",")] if text else [float(g) for g in given]
    except ValueError:
        weights = []
    if len(weights) == sum(given):
        weights = [weights.pop(0) if there else 0 for there in given]
    if len(weights) != len(given):
        raise InputError(
            f"--mi-weights {text}: expected {sum(given)} numbers with commas between them: the "
            "forward weight, then one for the backward model, each discriminator, each DualVD and "
            "each of --mi-terms, as far as those are given."
        )
    if not 0 < (total := sum(map(abs, weights))) < math.inf:
        raise InputError(f"--mi-weights {text}: all must be finite, and one must not be 0.")
    for flag, weight, there in zip(
        ("--backward-model", "--discriminator"), weights[1:], present, strict=False
    ):
        if weight and not there:
            raise InputError(
                f"--mi-weights {text} gives weight to a scorer that is missing. "
                f"Add {flag}, or make that weight 0."
            )
    return [weight / total for weight in weights]


def list_size(mi_nbest: int | None, search_flags: Any) -> int:
    """How many hypotheses to rerank: no more than are found, and no fewer than are shown."""
    size = mi_nbest or search_flags.beam
    if size > search_flags.beam:
        raise InputError(f"--mi-nbest {size} needs a --beam of at least that.")
    if size < min(search_flags.nbest, search_flags.beam) and not search_flags.sampling:
        raise InputError(f"--nbest {search_flags.nbest} needs an --mi-nbest of at least that.")
    return size
