"""The dataset that fairseq iterates over. A sample is a dialog, with all its rounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.dataset import SizedDataset
from mmdial_fairseq.data.ragged import offsets_of
from mmdial_fairseq.data.visdial.batch import Batch, Example, collate
from mmdial_fairseq.data.visdial.corpus import Corpus
from mmdial_fairseq.data.visdial.regions import Regions

ReadRegions = Callable[[NDArray[np.int64]], Sequence[Regions]]  # given dialogs


class Limits(NamedTuple):
    """The task's flags of these names."""

    max_captions: int
    max_sentence_len: int
    max_src_sent: int = 0


@dataclass(eq=False)
class VisDialDataset(SizedDataset):
    corpus: Corpus
    read_regions: ReadRegions
    rounds: NDArray[np.int64]  # those to answer, in order; the others are only history
    max_captions: int
    max_sentence_len: int
    max_src_sent: int = 0
    shuffle_seed: int | None = None
    epoch: int = 1

    def __post_init__(self) -> None:
        owners = self.corpus.dialogs.dialog_of(self.rounds)
        starts = self.sample_starts(owners)
        self.dialogs = owners[starts]  # by sample
        self._bounds = np.append(starts, len(self.rounds))
        # --max-tokens counts options, which decide a batch's cost.
        self.sizes = np.diff(
            offsets_of(self.corpus.dialogs.options.lengths(self.rounds))[self._bounds]
        )

    def sample_starts(self, owners: NDArray[np.int64]) -> NDArray[np.int64]:
        """Given each round's dialog, the places of the rounds that begin a sample."""
        return np.unique(owners, return_index=True)[1]

    def __getitem__(self, index: int) -> Example:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Example]:
        """torch's loader asks for a whole batch, so each feature file is opened once for it."""
        regions = self.read_regions(self.dialogs[list(indices)])
        return list(map(self._example, indices, regions, strict=True))

    def _example(self, index: int, regions: Regions) -> Example:
        dialogs, dialog = self.corpus.dialogs, int(self.dialogs[index])
        rounds, every = self._rounds(index), dialogs.rounds(dialog)
        return Example(
            rounds=rounds,
            depths=rounds - every[0],
            exchanges=np.column_stack([dialogs.questions[every], dialogs.answers[every]])[:-1],
            caption=dialogs.captions[dialog],
            dense_captions=dialogs.dense_captions[dialog][: self.max_captions],
            regions=regions,
        )

    def _rounds(self, index: int) -> NDArray[np.int64]:
        return self.rounds[self._bounds[index] : self._bounds[index + 1]]

    def collater(self, samples: list[Example]) -> Batch | dict[str, Any]:
        return self.batch(samples) if samples else {}

    def batch(self, samples: list[Example]) -> Batch:
        return collate(samples, self.corpus, self.max_sentence_len, self.max_src_sent)

    @property
    def can_reuse_epoch_itr_across_epochs(self) -> bool:
        return self.shuffle_seed is None

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def ordered_indices(self) -> NDArray[np.int64]:
        if self.shuffle_seed is None:
            return np.arange(len(self))
        return np.random.default_rng([self.shuffle_seed, self.epoch]).permutation(len(self))
