"""What the OpenViDial datasets share. A batch is built whole, from the positions of its turns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmdial_fairseq.data.features import FeatureStore
from mmdial_fairseq.data.openvidial.turns import Turns
from mmdial_fairseq.data.sized import SizedDataset


@dataclass(frozen=True)
class Sight:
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
