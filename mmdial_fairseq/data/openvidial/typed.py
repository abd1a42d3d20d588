"""Contexts typed into `fairseq-interactive`: one a line, with [SEP] between the turns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from mmdial_fairseq.data.openvidial.dataset import TurnDataset
from mmdial_fairseq.data.openvidial.replies import ReplyDataset
from mmdial_fairseq.data.openvidial.tokenizer import Tokenizer
from mmdial_fairseq.data.openvidial.turns import Turns
from mmdial_fairseq.data.vocabulary import EOS, SEPARATOR
from mmdial_fairseq.text import typed_line


def encode_context(line: str, tokenizer: Tokenizer) -> list[list[int]]:
    return tokenizer.to_ids(typed_line(line).split(SEPARATOR))


class TypedContexts(TurnDataset):
    """Replies that are still to be written, with any words that --constraints asks of them."""

    def __init__(self, replies: ReplyDataset, constraints: Tensor | None) -> None:
        super().__init__(replies.turns, replies.positions, replies.sizes)
        self.replies, self.constraints = replies, constraints

    @staticmethod
    def layout(contexts: list[list[list[int]]]) -> tuple[Turns, np.ndarray]:
        """Each context as an episode that ends in an empty reply, and where those replies are."""
        turns = Turns.from_episodes([[*context, [EOS]] for context in contexts])
        return turns, np.cumsum(turns.episode_sizes) - 1

    def batch(self, indices: np.ndarray) -> Mapping[str, Any]:
        constraints = None if self.constraints is None else self.constraints[indices]
        return {**self.replies.batch(indices), "constraints": constraints}
