"""The base of our datasets."""

import pickle
from functools import cached_property
from typing import Any

import numpy as np
from fairseq.data import FairseqDataset

from mmdial_fairseq.data.pickling import PathPickler
from mmdial_fairseq.errors import InputError


class SizedDataset(FairseqDataset):
    sizes: np.ndarray  # for each sample, what --max-tokens counts

    def __len__(self) -> int:
        return len(self.sizes)

    def num_tokens(self, index: int) -> int:
        return int(self.sizes[index])

    size = num_tokens

    def num_tokens_vec(self, indices: np.ndarray) -> np.ndarray:
        return self.sizes[indices]

    def batch_by_size(self, indices: np.ndarray, max_tokens: int | None = None, **more: Any) -> Any:
        if max_tokens and (largest := self.sizes.max()) > max_tokens:
            raise InputError(
                f"--max-tokens {max_tokens} is less than one sample's {largest:,}. "
                "Raise it, or use --batch-size."
            )
        return super().batch_by_size(indices, max_tokens, **more)

    @cached_property
    def _pickler(self) -> PathPickler:
        return PathPickler()

    def __getstate__(self) -> bytes:
        return self._pickler.dumps({k: v for k, v in vars(self).items() if k != "_pickler"})

    def __setstate__(self, state: bytes) -> None:
        self.__dict__.update(pickle.loads(state))
