"""Contexts whose reply is the human one in half of the samples, for the adversarial judge."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mmdial_fairseq.data.openvidial.replies import ReplyDataset
from mmdial_fairseq.data.openvidial.turns import TurnDataset, Turns, concatenated


class JudgedBatch(TypedDict):
    id: Tensor
    nsentences: int
    ntokens: int
    net_input: Mapping[str, Any]  # the encoder's, with the reply as the last turn
    human: Tensor  # (B,)


class JudgedDataset(TurnDataset):
    """Which half is human is drawn again for each epoch of training, and is otherwise fixed."""

    def __init__(self, contexts: ReplyDataset, replies: Sequence[Sequence[Sequence[int]]]) -> None:
        """`replies` has each context's other reply, then its human one, as token ids."""
        super().__init__(contexts.turns, contexts.positions, contexts.sizes)
        self.contexts, self.replies = contexts, Turns.from_episodes(replies, self.turns.tokenizer)
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        seed = 0 if self.contexts.seed is None else (self.contexts.seed, epoch)
        self.human = np.random.default_rng(seed).permutation(len(self)) % 2 == 1

    def ordered_indices(self) -> np.ndarray:
        return self.contexts.ordered_indices()

    def batch(self, indices: np.ndarray) -> JudgedBatch:
        source = self.contexts.batch(indices)["net_input"]
        chosen = 2 * indices + self.human[indices]
        pad = self.turns.tokenizer.pad
        tokens = concatenated(source["src_tokens"], self.replies.joined(chosen, chosen + 1), pad)
        return {
            "id": torch.from_numpy(indices),
            "nsentences": len(indices),
            "ntokens": int((tokens != pad).sum()),
            "net_input": {
                "src_tokens": tokens,
                "images": source["images"],
                "image_index": F.pad(source["image_index"], (1, 0), value=-1),  # no turn follows
            },
            "human": torch.from_numpy(self.human[indices]),
        }
