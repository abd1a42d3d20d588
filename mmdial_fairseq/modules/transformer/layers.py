"""Attention and feed-forward blocks, with the maths and initial weights of fairseq's own."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from mmdial_fairseq.modules.dropout import Dropout
from mmdial_fairseq.modules.transformer.packing import Packing
from mmdial_fairseq.runtime.linear import Linear
from mmdial_fairseq.runtime.precision import at_least_float32

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": F.relu_, "gelu": F.gelu}


@dataclass(frozen=True)
class StackSize:
    """The shape of an encoder or a decoder."""

    width: int
    ffn_width: int
    layers: int
    heads: int
    max_positions: int
    learned_positions: bool = False
    normalize_before: bool = False
    activation: str = "relu"
    dropout: float = 0.0
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0


class Attention(nn.Module):
    """What self-attention and attention to the encoder share."""

    def __init__(self, size: StackSize) -> None:
        super().__init__()
        self.heads = size.heads
        self.dropout = Dropout(size.attention_dropout)
        self.output = Linear(size.width, size.width)
        nn.init.xavier_uniform_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        return attend(queries, keys, values, bias, self.dropout)


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, dropout: Dropout) -> Tensor:
    """(B, H, L, E) queries on (B, H, S, E) keys and values; the bias is (B or 1, L or 1, S)."""
    bias = bias[:, None].to(queries.dtype)
    if queries.device.type != "cpu":
        rate = dropout.rate * dropout.training
        # Not cuDNN's kernel, which makes a plan for each shape; ours seldom repeat.
        with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            return F.scaled_dot_product_attention(queries, keys, values, bias, rate)
    # On a CPU, at these lengths, two products are several times faster than the fused kernel.
    scores = torch.add(bias, queries @ keys.mT, alpha=queries.size(-1) ** -0.5)
    # torch's bfloat16 softmax is slow on short rows, but halves what training has to keep.
    weights = scores.softmax(-1) if scores.requires_grad else at_least_float32(scores).softmax(-1)
    return dropout(weights.type_as(values)) @ values


def _projection(inputs: int, width: int, parts: int) -> Linear:
    """Several of the query, key and value projections as one product."""
    layer = Linear(inputs, parts * width)
    for part in layer.weight.detach().chunk(parts):
        nn.init.xavier_uniform_(part, gain=2**-0.5)
    return layer


class SelfAttention(Attention):
    def __init__(self, size: StackSize) -> None:
        super().__init__(size)
        self.query_key_value = _projection(size.width, size.width, 3)

    def forward(self, x: Tensor, packing: Packing, bias: Tensor) -> Tensor:
        queries, keys, values = packing.spread(self.query_key_value(x), self.heads, 3)
        return self.output(packing.gather(self.attend(queries, keys, values, bias)))


class EncoderAttention(Attention):
    def __init__(self, size: StackSize, encoder_width: int) -> None:
        super().__init__(size)
        self.query = _projection(size.width, size.width, 1)
        self.key_value = _projection(encoder_width, size.width, 2)

    def forward(self, x: Tensor, packing: Packing, keys_values: Tensor, bias: Tensor) -> Tensor:
        queries = packing.spread(self.query(x), self.heads).squeeze(0)
        keys, values = keys_values
        return self.output(packing.gather(self.attend(queries, keys, values, bias)))


class FeedForward(nn.Module):
    def __init__(self, size: StackSize) -> None:
        super().__init__()
        self.expand = Linear(size.width, size.ffn_width)
        self.activation = ACTIVATIONS[size.activation]
        self.dropout = Dropout(size.activation_dropout)
        self.contract = Linear(size.ffn_width, size.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.contract(self.dropout(self.activation(self.expand(x))))


class Residual(nn.Module):
    """Adds a block's output to its input, with dropout, and a layer norm before or after."""

    def __init__(self, size: StackSize) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size.width)
        self.dropout = Dropout(size.dropout)
        self.normalize_before = size.normalize_before

    def forward(self, x: Tensor, block: Callable[..., Tensor], *args: object) -> Tensor:
        if self.normalize_before:
            return x + self.dropout(block(self.norm(x), *args))
        return self.norm(x + self.dropout(block(x, *args)))


def final_norm(size: StackSize) -> nn.Module:
    return nn.LayerNorm(size.width) if size.normalize_before else nn.Identity()
