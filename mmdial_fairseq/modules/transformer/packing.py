"""Tokens stay packed as (N, D), and are spread out as (B, H, L, E) only for attention."""

import math
from typing import Any

import torch
from torch import Tensor


class Packing:
    """Where each of N packed tokens lies in B sequences of the given lengths."""

    def __init__(self, lengths: Tensor) -> None:
        self.lengths = lengths
        columns = torch.arange(int(lengths.max()), device=lengths.device)
        self.mask = columns < lengths[:, None]  # (B, L)
        self.row, self.column = self.mask.nonzero(as_tuple=True)  # (N,)
        # Added to attention scores, to hide the padding: (B, 1, L)
        self.bias = torch.where(self.mask, 0.0, -math.inf)[:, None]
        self._maps: dict[tuple[int, int], tuple[Tensor, Tensor, Tensor]] = {}

    @property
    def starts(self) -> Tensor:
        """(B,): where each sequence begins among the packed tokens."""
        return self.lengths.cumsum(0) - self.lengths

    def spread(self, x: Tensor, heads: int, parts: int = 1) -> Tensor:
        """(N, parts * D) -> (parts, B, H, L, E). Padding holds some other token's values."""
        source, slot, _ = self._map(heads, parts)
        spread = _Move.apply(x.reshape(len(slot), -1), source, slot, None)
        return spread.view(parts, len(self.mask), heads, self.mask.size(1), -1)

    def gather(self, x: Tensor) -> Tensor:
        """(B, H, L, E) -> (N, D)"""
        source, slot, padding = self._map(x.size(1), 1)
        return _Move.apply(x.reshape(len(source), -1), slot, source, padding).view(
            len(self.row), -1
        )

    def pad(self, x: Tensor) -> Tensor:
        """(N, ...) -> (B, L, ...), with zeros as padding."""
        return x.new_zeros(*self.mask.shape, *x.shape[1:]).index_put((self.row, self.column), x)

    def _map(self, heads: int, parts: int) -> tuple[Tensor, Tensor, Tensor]:
        """Per head of each token: what fills each slot, its own slot, and the slots left over."""
        if (heads, parts) not in self._maps:
            count, length = self.mask.shape
            slots = torch.arange(parts * count * heads * length, device=self.mask.device)
            slot = slots.view(parts, count, heads, length)[:, self.row, :, self.column].flatten()
            source = torch.zeros_like(slots).index_copy_(0, slot, slots[: len(slot)])
            padding = ~self.mask[:, None].expand(count, heads, length).reshape(-1, 1)
            self._maps[heads, parts] = source, slot, padding
        return self._maps[heads, parts]


class _Move(torch.autograd.Function):
    """Picks rows. The gradient moves back by the inverse pick, which is cheaper than adding up."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, pick: Tensor, inverse: Tensor, unpicked: Tensor | None
    ) -> Tensor:
        ctx.inverse, ctx.unpicked = inverse, unpicked
        return x.index_select(0, pick)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        grad = grad.index_select(0, ctx.inverse)
        if ctx.unpicked is not None:
            grad.mul_((~ctx.unpicked).to(grad.dtype))
        return grad, None, None, None
