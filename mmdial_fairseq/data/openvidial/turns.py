"""A split's text. A turn's *position* is its place when the episodes are laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mmdial_fairseq.data.vocabulary import PAD


@dataclass(frozen=True, eq=False)
class Turns:
    tokens: np.ndarray  # every turn in order, each ended by the end-of-sentence id
    sizes: np.ndarray  # by position: the number of tokens
    ids: np.ndarray  # by position: the turn's id in RAW
    episode_sizes: np.ndarray

    @classmethod
    def from_episodes(cls, episodes: Sequence[Sequence[Sequence[int]]]) -> Turns:
        turns = [np.asarray(turn, np.int64) for episode in episodes for turn in episode]
        return cls(
            np.concatenate(turns),
            np.array([len(turn) for turn in turns]),
            np.arange(len(turns)),
            np.array([len(episode) for episode in episodes]),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, position: int) -> np.ndarray:
        return self.tokens[self.starts[position] : self.starts[position + 1]]

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each turn begins in `tokens`, and where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.sizes, dtype=np.int64)])

    @cached_property
    def episode(self) -> np.ndarray:
        """By position: the number of the turn's episode."""
        return np.repeat(np.arange(len(self.episode_sizes), dtype=np.int32), self.episode_sizes)

    @cached_property
    def opening(self) -> np.ndarray:
        """By position: the position of its episode's first turn."""
        return (np.cumsum(self.episode_sizes) - self.episode_sizes)[self.episode]

    def padded(self, first: np.ndarray, stop: np.ndarray, limit: int | None = None) -> Tensor:
        """A row for each range of positions: its tokens, or the last `limit`, then padding."""
        begin, end = self.starts[first], self.starts[stop]
        if limit:
            begin = np.maximum(begin, end - limit)
        places = begin[:, None] + np.arange(max(1, (end - begin).max()))
        real = places < end[:, None]
        return torch.from_numpy(np.where(real, self.tokens[places * real], PAD).astype(np.int64))
