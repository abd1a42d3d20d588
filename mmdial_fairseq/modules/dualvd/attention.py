"""The pieces that DualVD's attentions share."""

import torch
from torch import Tensor, nn

from mmdial_fairseq.modules.linear import Linear
from mmdial_fairseq.modules.precision import at_least_float32


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """Softmax over the last axis. Padding gets 0, even in a row that holds nothing else."""
    precise = at_least_float32(logits)
    weights = precise.masked_fill(~mask, torch.finfo(precise.dtype).min).softmax(dim=-1)
    return (weights * mask).type_as(logits)


class Probe(nn.Module):
    """The score w . (query * W key) of Eq. 3, 5 and 9, turned around.

    It equals (W^T (w * query)) . key, so the query becomes one vector in the keys' space and no
    key is ever projected. The equations' biases are left out: a softmax cancels them.
    """

    def __init__(self, query_width: int, key_width: int) -> None:
        super().__init__()
        self.scorer = nn.Parameter(torch.ones(query_width))  # w
        self.to_keys = Linear(query_width, key_width, bias=False)  # W^T

    def forward(self, query: Tensor) -> Tensor:
        return self.to_keys(self.scorer * query)
