"""Ranks the options of VisDial questions with one DualVD or the average of several."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from fairseq.data import data_utils
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader

from mmdial_fairseq.compat.startup import worker_start_method
from mmdial_fairseq.data.dataset import on_device_of
from mmdial_fairseq.data.visdial.batch import Batch, prefix_tree
from mmdial_fairseq.data.visdial.dataset import Limits, VisDialDataset
from mmdial_fairseq.data.visdial.dialogs import UNKNOWN, Dialogs
from mmdial_fairseq.data.visdial.questions import question_dataset
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.metrics.ranking import ranks_of
from mmdial_fairseq.models.dualvd import DualVD
from mmdial_fairseq.modules.dualvd.inputs import Options
from mmdial_fairseq.modules.dualvd.late_fusion import score_options
from mmdial_fairseq.scoring.scorer import Candidates, Scorer
from mmdial_fairseq.text.terminal import printable
from mmdial_fairseq.text.tokenizers import Tokenizer

ANSWERS_AT_ONCE, QUESTIONS_AT_ONCE = 4096, 32


@dataclass(frozen=True)
class Ranking:
    """One question's result. The arrays follow the order of its options."""

    round: int
    log_probabilities: NDArray[np.float64]
    ranks: NDArray[np.int64]  # from 1
    attention: dict[str, Tensor]  # of the first model, padded as in its batch


class Ranker:
    """Encodes each of a dataset's distinct answers once, for all the questions that offer it."""

    def __init__(
        self,
        models: Sequence[DualVD],
        dataset: VisDialDataset,
        autocast: Callable[[], AbstractContextManager[object]],
    ) -> None:
        self.models, self.autocast = models, autocast
        offered = np.zeros(len(dataset.corpus.tokens), bool)
        for turn in dataset.rounds:
            offered[dataset.corpus.dialogs.options[turn]] = True
        ids = np.flatnonzero(offered)
        tokens, mask = dataset.corpus.tokens.padded(ids, limit=dataset.max_sentence_len)
        # Sorted, so that answers with the same beginning are encoded together.
        distinct, first, row = np.unique(tokens, axis=0, return_index=True, return_inverse=True)
        rows = np.zeros(len(offered), np.int64)  # by sentence id
        rows[ids] = row.ravel()
        self.rows = on_device_of(models[0], torch.from_numpy(rows))
        parts = np.array_split(first, math.ceil(len(distinct) / ANSWERS_AT_ONCE))
        trees = [on_device_of(models[0], prefix_tree(tokens[part], mask[part])) for part in parts]
        with torch.no_grad(), autocast():
            self.answers = [
                torch.cat([model.encode_answers(tree).float() for tree in trees])
                for model in models
            ]

    def over(self, dataset: VisDialDataset, batch_size: int, workers: int = 0) -> Iterator[Ranking]:
        """Every question of the dataset, in order."""
        for batch in DataLoader(
            dataset,
            batch_size,
            collate_fn=dataset.collater,
            num_workers=workers,
            multiprocessing_context=worker_start_method() if workers else None,
        ):
            yield from self.rank(on_device_of(self.models[0], batch))

    @torch.no_grad()
    def rank(self, batch: Batch) -> list[Ranking]:
        mask = batch["options"]["mask"]
        options = Options(
            answers=self.rows[batch["answer_ids"]][batch["options"]["answers"]], mask=mask
        )
        with self.autocast():
            encoded = [model.encode_questions(batch["net_input"]) for model in self.models]
        each = [
            score_options(questions, answers, options).cpu().double().log_softmax(dim=-1)
            for (questions, _), answers in zip(encoded, self.answers, strict=True)
        ]
        averaged = (torch.stack(each).logsumexp(dim=0) - math.log(len(each))).numpy()
        if np.isnan(averaged).any():
            raise InputError(
                "The model's scores are NaN: its training diverged. Use an earlier checkpoint."
            )
        ranks = ranks_of(averaged, batch["tiebreaks"].cpu().numpy())
        attention = encoded[0][1]
        return [
            Ranking(
                turn,
                averaged[i, :count],
                ranks[i, :count],
                {name: attention[name][i] for name in attention},
            )
            for i, (turn, count) in enumerate(
                zip(batch["id"].tolist(), mask.sum(1).tolist(), strict=True)
            )
        ]


class DualVDScorer(Scorer):
    """A candidate's log-probability among those of its context."""

    models: Sequence[DualVD]

    def __init__(self, models: Sequence[DualVD], limits: Limits) -> None:
        self.models, self.limits = models, limits

    def score(self, candidates: Candidates) -> list[float]:
        options: list[list[str]] = [[] for _ in candidates.contexts]
        for owner, reply in zip(candidates.owners, candidates.replies, strict=True):
            options[owner].append(reply)
        model = self.models[0]
        dataset = question_dataset(
            candidates.context_texts(),
            options,
            candidates.images[model],
            model.metadata.tokenizer,
            self.limits,
        )
        rankings = Ranker(self.models, dataset, nullcontext).over(dataset, QUESTIONS_AT_ONCE)
        return [score for ranking in rankings for score in ranking.log_probabilities.tolist()]


class BestAnswers:
    """Hands fairseq-generate each question's best options, as ids that print as their text."""

    def __init__(self, ranker: Ranker, dialogs: Dialogs, tokenizer: Tokenizer, nbest: int) -> None:
        self.ranker, self.dialogs, self.tokenizer, self.nbest = ranker, dialogs, tokenizer, nbest
        self.eos = tokenizer.eos

    def generate(self, models: Any, sample: Any, **_: Any) -> list[list[dict[str, Any]]]:
        """The hypotheses. Also puts the questions and true answers where fairseq looks for them."""
        rankings = self.ranker.rank(sample)
        rounds = [ranking.round for ranking in rankings]
        answers = self.dialogs.answers[rounds]
        sample["net_input"]["src_tokens"] = self._padded(self.dialogs.questions[rounds])
        sample["target"] = None if UNKNOWN in answers else self._padded(answers)
        return [
            [
                self._hypothesis(
                    self.dialogs.options[ranking.round][place], ranking.log_probabilities[place]
                )
                for place in ranking.ranks.argsort()[: self.nbest]
            ]
            for ranking in rankings
        ]

    def _hypothesis(self, sentence: int, score: float) -> dict[str, Any]:
        return {
            "tokens": self._spelled(sentence),
            "score": float(score),
            "positional_scores": torch.tensor([score]),
            "alignment": None,
        }

    def _padded(self, sentences: Any) -> Tensor:
        return data_utils.collate_tokens(
            [self._spelled(each) for each in sentences], self.tokenizer.pad
        )

    def _spelled(self, sentence: int) -> Tensor:
        return torch.tensor(self.tokenizer.verbatim(printable(self.dialogs.text(sentence))))
