"""The attention and the gate (Eq. 1, 7, 14 and 16) that DualVD's parts share."""

import torch
from torch import Tensor, nn

from mmdial_fairseq.runtime.linear import Linear
from mmdial_fairseq.runtime.precision import at_least_float32


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """Softmax over the last axis. Padding gets 0, even in a row that holds nothing else."""
    precise = at_least_float32(logits)
    weights = precise.masked_fill(~mask, torch.finfo(precise.dtype).min).softmax(dim=-1)
    return (weights * mask).type_as(logits)


class QueryProjection(nn.Module):
    """The score w . (query * W key) of Eq. 3, 5 and 9, turned around.

    It equals (W^T (w * query)) . key, so the query becomes one vector in the keys' space and no
    key is ever projected. W's bias, and the score's, are left out: a softmax cancels them.
    """

    def __init__(self, query_width: int, key_width: int) -> None:
        super().__init__()
        self.scorer = nn.Parameter(torch.ones(query_width))  # w
        self.to_keys = Linear(query_width, key_width, bias=False)  # W^T

    def forward(self, query: Tensor) -> Tensor:
        return self.to_keys(self.scorer * query)


class Gate(nn.Module):
    """gate = sigmoid(W [a, b] + bias), applied to [a, b]. W is kept as its two halves."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_first = Linear(width, 2 * width)
        self.from_second = Linear(width, 2 * width, bias=False)

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """The gated concatenation, and the gate."""
        gate = (self.from_first(first) + self.from_second(second)).sigmoid()
        return gate * torch.cat([first, second], dim=-1), gate

    def over_mixtures(self, items: Tensor, mixtures: Tensor) -> Tensor:
        """The gated [items, mixtures @ items]: (B, N, D), (B, R, N, N) -> (B, R, N, 2D).

        W is linear, so each item goes through it once and is mixed afterwards, not once a mixture.
        """

        def mix(values: Tensor) -> Tensor:
            return (mixtures.flatten(1, 2) @ values).unflatten(1, mixtures.shape[1:3])

        gate = mix(self.from_second(items)).add_(self.from_first(items).unsqueeze(1)).sigmoid_()
        mixed = mix(items)
        return gate * torch.cat([items.type_as(mixed).unsqueeze(1).expand_as(mixed), mixed], dim=-1)
