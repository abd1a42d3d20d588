"""The gate that DualVD uses four times (Eq. 1, 7, 14 and 16)."""

import torch
from torch import Tensor, nn

from mmdial_fairseq.modules.linear import Linear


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
