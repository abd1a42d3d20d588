"""A split's turns and their images, and the base of the datasets that are made from them.

A turn's *position* is its place when the episodes are laid end to end.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched, chain
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from mmdial_fairseq.data.dataset import SizedDataset, on_device_of
from mmdial_fairseq.data.features import FeatureStore
from mmdial_fairseq.data.ragged import Ragged, offsets_of
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.text.tokenizers import Tokenizer

_TURNS_AT_ONCE = 10_000


class Texts(Protocol):
    def text(self, position: int) -> str: ...


@dataclass(frozen=True, eq=False)
class Turns(Ragged):
    """A row of ids for each position, ended by the end-of-sentence id."""

    tokenizer: Tokenizer
    ids: np.ndarray  # by position: the turn's id in RAW
    episode_sizes: np.ndarray
    original: Texts | None = None  # as they were written, if the ids may not give that back
    speakers: np.ndarray | None = None  # by position: the key of the speaker's name, or 0
    # As in VisDial: an episode is about one image, and its first turn is that image's caption.
    captioned: bool = False
    replies: np.ndarray | None = None  # the positions to reply at, if not every turn is a reply

    @classmethod
    def from_episodes(
        cls, episodes: Sequence[Sequence[Sequence[int]]], tokenizer: Tokenizer
    ) -> Turns:
        text = Ragged.of([turn for episode in episodes for turn in episode])
        sizes = np.array([len(episode) for episode in episodes])
        return cls(text.values, text.offsets, tokenizer, np.arange(len(text)), sizes)

    def tokenized_by(self, tokenizer: Tokenizer) -> Turns:
        if not tokenizer.vocabulary.pretrained or self.tokenizer.vocabulary.pretrained:
            return self
        values: list[np.ndarray] = []
        lengths: list[int] = []
        for positions in batched(range(len(self)), _TURNS_AT_ONCE, strict=False):
            rows = tokenizer.to_ids(list(map(self.text, positions)))
            values.append(np.fromiter(chain.from_iterable(rows), np.int32))
            lengths += map(len, rows)
        return replace(
            self,
            values=np.concatenate(values),
            offsets=offsets_of(lengths),
            tokenizer=tokenizer,
            original=self.original or self,
        )

    def text(self, position: int) -> str:
        if self.original:
            return self.original.text(position)
        return self.tokenizer.to_text(self[position].tolist())

    @cached_property
    def episode(self) -> np.ndarray:
        """By position: the number of the turn's episode."""
        return np.repeat(np.arange(len(self.episode_sizes), dtype=np.int32), self.episode_sizes)

    @cached_property
    def opening(self) -> np.ndarray:
        """By position: the position of its episode's first turn."""
        return (np.cumsum(self.episode_sizes) - self.episode_sizes)[self.episode]

    def joined(
        self, first: np.ndarray, stop: np.ndarray, limit: np.ndarray | int | None = None
    ) -> Tensor:
        """A row for each range of positions: its tokens, or the last `limit`, then padding."""
        begin, end = self.offsets[first], self.offsets[stop]
        if limit is not None:
            begin = np.maximum(begin, end - limit)
        tokens, _ = self.stretches(begin, end - begin, 1, self.tokenizer.pad)
        return torch.from_numpy(tokens.astype(np.int64))


def concatenated(first: Tensor, second: Tensor, pad: int) -> Tensor:
    """Each row of one followed by that of the other, and then the padding of both."""
    tokens = torch.cat([first, second], 1)
    longest = max(1, int((tokens != pad).sum(1).max()))
    return tokens.gather(1, (tokens == pad).argsort(dim=1, stable=True)[:, :longest])


def from_other_episodes(episodes: np.ndarray, seed: int) -> np.ndarray:
    """For each row, a row of another episode. Rows that follow each other mostly still do.

    Every row is used exactly once, unless one episode has more than half of them.
    """
    _, episode, sizes = np.unique(episodes, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError("The split has one episode, so there is no other to swap with. Add some.")
    shuffled = np.random.default_rng(seed).permutation(len(sizes))[episode]
    order = np.argsort(shuffled, kind="stable")
    start, size = np.searchsorted(shuffled[order], shuffled), sizes[episode]
    # Step ahead by the longest episode, counting only rows outside the row's own.
    ahead = (order.argsort() - start + sizes.max() - size) % (len(order) - size)
    return order[(start + size + ahead) % len(order)]


@dataclass(frozen=True)
class TurnImages:
    """The visual inputs that a model is given. The stores' rows are turn positions."""

    stores: Mapping[str, FeatureStore]
    max_objects: int

    def read(self, positions: np.ndarray) -> dict[str, Tensor]:
        return {
            name: torch.from_numpy(store.read(positions, self.max_objects))
            for name, store in self.stores.items()
        }


class TurnDataset(SizedDataset):
    """Sample i is about the turn at `positions[i]`. `--max-tokens` counts `sizes`."""

    def __init__(self, turns: Turns, positions: np.ndarray, sizes: np.ndarray) -> None:
        self.turns, self.positions, self.sizes = turns, positions, sizes

    def __getitem__(self, index: int) -> int:
        return index

    def collater(self, samples: Sequence[int]) -> Mapping[str, Any]:
        return self.batch(np.asarray(samples, np.int64)) if len(samples) else {}

    def batch(self, indices: np.ndarray) -> Mapping[str, Any]:
        raise NotImplementedError


@torch.no_grad()
def score_samples(
    dataset: TurnDataset,
    score: Callable[[Any], torch.Tensor],
    model: torch.nn.Module,
    batch_size: int,
    description: str,
) -> np.ndarray:
    """`score(batch)` for every sample, in the dataset's order."""
    from mmdial_fairseq.console import track  # fairseq's own commands do without rich

    scores, order = np.empty(len(dataset)), dataset.ordered_indices()
    for start in track(range(0, len(order), batch_size), description):
        indices = order[start : start + batch_size]
        scores[indices] = score(on_device_of(model, dataset.batch(indices))).cpu().numpy()
    return scores
