"""A split as a task's models are to read it. Each kind of model makes its examples from this."""

from dataclasses import dataclass

import numpy as np

from mmdial_fairseq.data.openvidial.pairs import PairDataset
from mmdial_fairseq.data.openvidial.replies import (
    BackwardDataset,
    ReplyDataset,
    Window,
)
from mmdial_fairseq.data.openvidial.turns import TurnImages, Turns


@dataclass(frozen=True)
class Episodes:
    turns: Turns
    images: TurnImages
    max_turns: int
    max_positions: int
    first_turns: bool  # whether an episode's first turn is a reply too
    negatives: int
    seed: int
    training: bool

    def replies(
        self, positions: np.ndarray | None = None, kind: type[ReplyDataset] = ReplyDataset
    ) -> ReplyDataset:
        """The turns at `positions`, or all that are replies, each with its context."""
        if positions is None:
            positions = self._replies(self.first_turns)
        seen = self.images.read(positions[:0])
        regions = seen["objects"].size(1) if "objects" in seen else 0
        window = Window(self.max_turns, self.max_positions, regions)
        return kind(self.turns, positions, window, self.images, seed=self._shuffle_seed)

    def previous_turns(self) -> BackwardDataset:
        return BackwardDataset(self.turns, self._replies(False), self._shuffle_seed)

    def image_pairs(self) -> PairDataset:
        return PairDataset(
            self.turns,
            self.images,
            self.negatives,
            self.seed,
            training=self.training,
            positions=self._replies(True),
        )

    def _replies(self, first_turns: bool) -> np.ndarray:
        turns = self.turns
        positions = np.arange(len(turns)) if turns.replies is None else turns.replies
        return positions if first_turns else positions[positions > turns.opening[positions]]

    @property
    def _shuffle_seed(self) -> int | None:
        return self.seed if self.training else None
