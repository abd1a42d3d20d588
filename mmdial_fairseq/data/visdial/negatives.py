"""Training against the batch's own answers, in batches that make those as hard as VisDial's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.visdial.batch import Batch, Example, collate
from mmdial_fairseq.data.visdial.dataset import VisDialDataset

POPULAR = 30  # answers that are options in every round, as in VisDial
REACH = 64  # places by which a round may move, so that each epoch has other batches
STRAYS = 0.25  # the share of rounds that go anywhere, whose answers are the random options


@dataclass(eq=False)
class InBatchDataset(VisDialDataset):
    """A sample is one round, and rounds whose questions begin alike come together.

    Among random rounds the true answer is the only one on its topic, so a model would learn
    nothing more than to echo the question.
    """

    def sample_starts(self, owners: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.arange(len(owners))

    @cached_property
    def _popular(self) -> NDArray[np.int64]:
        said = self.corpus.dialogs.answers[self.rounds]
        _, first, uses = np.unique(
            self.corpus.tiebreaks[said], return_index=True, return_counts=True
        )
        return said[first[np.argsort(-uses, kind="stable")[:POPULAR]]]

    def batch(self, samples: list[Example]) -> Batch:
        limits = self.max_sentence_len, self.max_src_sent
        return collate(samples, self.corpus, *limits, shared=self._popular)

    def ordered_indices(self) -> NDArray[np.int64]:
        random, count = np.random.default_rng([self.shuffle_seed or 0, self.epoch]), len(self)
        questions = self.corpus.dialogs.questions[self.rounds]
        words, _ = self.corpus.tokens.padded(questions, limit=self.max_sentence_len)
        near = np.lexsort([random.random(count), *words.T[::-1]]).argsort()
        near = near + REACH * random.random(count)
        return np.where(random.random(count) < STRAYS, count * random.random(count), near).argsort()
