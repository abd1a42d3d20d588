"""What training, scoring and search ask of an encoder-decoder."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmdial_fairseq.modules.transformer.encoder import Encoded, FusingEncoder
from mmdial_fairseq.modules.transformer.packing import Packing
from mmdial_fairseq.modules.transformer.softmax import pick_log_probs

_LOGITS_AT_ONCE = 2**26


class Backbone[State](ABC):
    """`State` is what a search has decoded so far. Only the backbone looks inside it."""

    encoder: FusingEncoder  # these two hold all the weights
    decoder: nn.Module
    size: int  # of the vocabulary
    pad: int
    start: int  # the id that decoding begins with
    beams_at_once = 1600  # over all contexts, where memory alone sets a limit
    shares_beginnings = False  # whether an episode's replies cost less when they follow each other

    @abstractmethod
    def encode(self, **source: Any) -> Encoded:
        """Embed a batch's `net_input`, fuse the text with its images, and encode that."""

    @abstractmethod
    def decode(self, encoded: Encoded, tokens: Tensor, packing: Packing) -> Tensor:
        """The state (N, D) after each real token of (B, T)."""

    @abstractmethod
    def logits(self, states: Tensor) -> Tensor:
        """(..., D) -> (..., V)"""

    @abstractmethod
    def begin(self, encoded: Encoded) -> State:
        """Start a search with one beam for each of B contexts."""

    @abstractmethod
    def step(self, state: State, tokens: Tensor) -> Tensor:
        """The logits (B * R, V) that follow each beam's latest token (B, R)."""

    @abstractmethod
    def reorder(self, state: State, contexts: Tensor | None, parents: Tensor) -> None:
        """Go on with `contexts` only, or with all. Their new beams continue `parents` (B, R).

        `contexts` may be on the host, which spares it a wait for the device.
        """

    def load(self, model: Any) -> None:
        """Take the weights of a pretrained model of `transformers`."""
        raise NotImplementedError

    def log_probs(self, encoded: Encoded, target: Tensor) -> Tensor:
        """The natural log-probability of each token of `target` (B, T); 0 at padding."""
        packing = Packing((target != self.pad).sum(1))
        states = self.decode(encoded, F.pad(target, (1, 0), value=self.start), packing)
        return packing.pad(self.pick(states, target[packing.row, packing.column]))

    def pick(self, states: Tensor, tokens: Tensor) -> Tensor:
        """The log-probability (N,) of the token that follows each state."""
        rows = max(1, _LOGITS_AT_ONCE // self.size)
        parts = zip(states.split(rows), tokens.split(rows), strict=True)
        return torch.cat([pick_log_probs(self.logits(x), wanted) for x, wanted in parts])
