"""Each turn with its own image and with randomly drawn others, for the discriminators."""

from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from mmdial_fairseq.data.openvidial.turns import TurnDataset, TurnImages, Turns

_ATTEMPTS = 32  # draws for one negative, after which it is left out


class PairInput(TypedDict):
    src_tokens: Tensor  # (B, S)
    images: dict[str, Tensor]  # (B * (1 + K), ...)
    image_index: Tensor  # (B, 1 + K): the turn's own image, then the negatives


class PairBatch(TypedDict):
    id: Tensor
    nsentences: int
    ntokens: int
    net_input: PairInput
    real: Tensor  # (B, 1 + K); all False for a turn with no image


class PairDataset(TurnDataset):
    """Negatives depend on the seed, the turn and, in training, the epoch: never on the batch."""

    def __init__(
        self,
        turns: Turns,
        images: TurnImages,
        negatives: int,
        seed: int,
        *,
        training: bool,
        positions: np.ndarray | None = None,
    ):
        positions = np.arange(len(turns)) if positions is None else positions
        super().__init__(turns, positions, turns.lengths(positions))
        self.images, self.negatives = images, negatives
        self.seed, self.training, self.epoch = seed, training, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch if self.training else 0

    def ordered_indices(self) -> np.ndarray:
        shuffled = np.random.default_rng(self.seed).permutation(len(self))
        return shuffled if self.training else np.argsort(self.sizes, kind="stable")

    def batch(self, indices: np.ndarray) -> PairBatch:
        count, choices = len(indices), 1 + self.negatives
        sources = [np.random.default_rng((self.seed, self.epoch, int(i))) for i in indices]
        draws = np.stack([s.integers(len(self), size=(_ATTEMPTS, choices)) for s in sources], 1)
        draws[:, :, 0] = indices
        draws, own = self.positions[draws], self.positions[indices]
        images = self.images.read(draws[0].ravel())
        # A view of what the model will get, so it follows the redrawing: (B, 1 + K, values)
        values = next(iter(images.values())).view(count, choices, -1).numpy()
        real = np.zeros((count, choices), bool)
        real[:, 0] = values[:, 0].any(1)
        rows, columns = np.nonzero(real[:, :1] & ~real)
        for attempt in range(_ATTEMPTS):
            if attempt:
                for name, redrawn in self.images.read(draws[attempt, rows, columns]).items():
                    images[name][torch.from_numpy(rows * choices + columns)] = redrawn
            drawn = values[rows, columns]
            good = drawn.any(1) & (drawn != values[rows, 0]).any(1)  # turns often share a frame
            real[rows[good], columns[good]] = True
            rows, columns = rows[~good], columns[~good]
            if not len(rows):
                break
        return {
            "id": torch.from_numpy(indices),
            "nsentences": count,
            "ntokens": int(self.sizes[indices].sum()),
            "net_input": {
                "src_tokens": self.turns.joined(own, own + 1),
                "images": images,
                "image_index": torch.arange(count * choices).view(count, choices),
            },
            "real": torch.from_numpy(real),
        }
