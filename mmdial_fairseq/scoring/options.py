"""Eq. 10 and 11 over candidates that are given, such as VisDial's options."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, islice
from typing import Any

import numpy as np
import torch

from mmdial_fairseq.data.visdial.dialogs import UNKNOWN
from mmdial_fairseq.data.visdial.turns import Rounds
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.metrics.ranking import ranks_of
from mmdial_fairseq.scoring.hypothesis import Hypothesis
from mmdial_fairseq.scoring.likelihood import log_likelihoods
from mmdial_fairseq.scoring.nbest import NBestWriter
from mmdial_fairseq.scoring.ranking import DualVDScorer, Ranking
from mmdial_fairseq.scoring.reranking import Contexts, Reranker
from mmdial_fairseq.text.keys import tiebreak_of


@dataclass(frozen=True)
class OptionScorer:
    """The forward term is a DualVD's, or the generators' log-likelihood over length^`lenpen`."""

    forward: Sequence[Any] | DualVDScorer
    reranker: Reranker
    contexts: Contexts
    lenpen: float = 0

    @torch.no_grad()
    def score(
        self, indices: Sequence[int], options: Sequence[Sequence[str]]
    ) -> list[list[Hypothesis]]:
        """For each of these samples, its options in the order given."""
        candidates, dataset = self.contexts.candidates(indices, options), self.contexts.dataset
        if isinstance(self.forward, DualVDScorer):
            forward = np.array(self.forward.score(candidates))
        else:
            replies = candidates.reply_ids(dataset.turns.tokenizer)
            owners, lengths = np.array(candidates.owners), np.array(list(map(len, replies)), float)
            forward = log_likelihoods(self.forward, dataset, np.array(indices), replies, owners)
            forward /= lengths**self.lenpen
        if np.isnan(forward).any():
            raise InputError(
                "The model's scores are NaN: its training diverged. Use an earlier checkpoint."
            )
        hypotheses = self.reranker.rescore(forward.tolist(), candidates)
        return [list(islice(hypotheses, len(texts))) for texts in options]


def ranking_of(round: int, hypotheses: Sequence[Hypothesis]) -> Ranking:
    scores = torch.tensor([each.score for each in hypotheses], dtype=torch.float64)
    tiebreaks = np.array([tiebreak_of(each.text) for each in hypotheses])
    return Ranking(round, scores.log_softmax(0).numpy(), ranks_of(scores.numpy(), tiebreaks), {})


def rank_rounds(
    scorer: OptionScorer, rounds: Rounds, batch_size: int, writer: NBestWriter | None
) -> Iterator[Ranking]:
    """Every round that has options, in order, with `batch_size` dialogs at a time."""
    dataset, dialogs = scorer.contexts.dataset, rounds.dialogs
    asked = rounds.at(dataset.positions).tolist()
    step = max(1, round(batch_size * len(asked) / len(dialogs)))
    for indices in batched(range(len(asked)), step, strict=False):
        options = [list(map(dialogs.text, dialogs.options[asked[index]])) for index in indices]
        for index, hypotheses in zip(indices, scorer.score(indices, options), strict=True):
            ranking = ranking_of(asked[index], hypotheses)
            if writer:
                order, truth = ranking.ranks.argsort(), dialogs.truth[ranking.round]
                relevance = dialogs.relevance[ranking.round]
                writer.write_one(
                    index,
                    [hypotheses[place] for place in order],
                    truth=None if truth == UNKNOWN else int(ranking.ranks[truth]) - 1,
                    relevance=relevance[order].astype(float).round(4).tolist()
                    if len(relevance)
                    else None,
                )
            yield ranking
