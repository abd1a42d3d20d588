"""The decoder: over whole replies for training and scoring, and a token at a time for search."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from mmdial_fairseq.modules.dropout import Dropout
from mmdial_fairseq.modules.transformer.embeddings import Positions
from mmdial_fairseq.modules.transformer.encoder import Encoded
from mmdial_fairseq.modules.transformer.layers import (
    EncoderAttention,
    FeedForward,
    Residual,
    SelfAttention,
    StackSize,
    final_norm,
)
from mmdial_fairseq.modules.transformer.packing import Packing
from mmdial_fairseq.runtime.linear import Linear
from mmdial_fairseq.runtime.transfer import upload


@dataclass
class SearchState:
    """What decoding so far has left, for B sentences with R beams each.

    A sentence's beams are the queries of one attention. They share the encoder's keys and values,
    and one list of the keys and values of every token that any of them has had. `ancestry` tells
    each beam which of those are its own, so that choosing beams moves no keys or values.
    """

    source: list[Tensor]  # for each layer: (2, B, H, S, E)
    source_bias: Tensor  # (B, 1, S)
    past: list[Tensor]  # for each layer: (2, B, H, P, E)
    ancestry: Tensor  # (B, R, P): 0 for a beam's own tokens, and -inf for the others
    steps: int = 0

    def add_tokens(self, beams: int) -> None:
        """Give each beam one more token of its own. The layers then add its keys and values."""
        count, device = len(self.ancestry), self.ancestry.device
        own = torch.full((beams, beams), -math.inf, device=device).fill_diagonal_(0)
        before = self.ancestry.expand(count, beams, -1)
        self.ancestry = torch.cat([before, own.expand(count, -1, -1)], 2)

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        """Go on with `sentences` only, or with all. Their new beams continue `parents`."""
        if sentences is not None:
            self.keep(sentences)
        self.follow(parents)

    def follow(self, parents: Tensor) -> None:
        """Let each sentence's beams (B, R) continue those of its current beams."""
        self.ancestry = self.ancestry.take_along_dim(parents[..., None], 1)

    def keep(self, sentences: Tensor) -> None:
        """Go on with these sentences only. Those that keep their place are not copied."""
        moving = (sentences.cpu() != torch.arange(len(sentences))).nonzero()[:, 0]
        places, sentences = (upload(each, self.ancestry.device) for each in (moving, sentences))
        origins = sentences[places]
        for cache in (*self.source, *self.past):
            cache.index_copy_(1, places, cache.index_select(1, origins))
        self.source = [cache[:, : len(sentences)] for cache in self.source]
        self.past = [cache[:, : len(sentences)] for cache in self.past]
        self.source_bias, self.ancestry = self.source_bias[sentences], self.ancestry[sentences]


class DecoderLayer(nn.Module):
    def __init__(self, size: StackSize, encoder_width: int) -> None:
        super().__init__()
        self.attention, self.around_attention = SelfAttention(size), Residual(size)
        self.source, self.around_source = EncoderAttention(size, encoder_width), Residual(size)
        self.feed_forward, self.around_feed_forward = FeedForward(size), Residual(size)

    def forward(
        self, x: Tensor, to_past: Callable[[Tensor], Tensor], to_source: Callable[[Tensor], Tensor]
    ) -> Tensor:
        x = self.around_attention(x, to_past)
        x = self.around_source(x, to_source)
        return self.around_feed_forward(x, self.feed_forward)


class Decoder(nn.Module):
    def __init__(self, size: StackSize, words: nn.Embedding, encoder_width: int, *, tied: bool):
        super().__init__()
        self.words = words
        self.positions = Positions(size)
        self.dropout = Dropout(size.dropout)
        layers = nn.ModuleList(DecoderLayer(size, encoder_width) for _ in range(size.layers))
        self.layers = cast(Sequence[DecoderLayer], layers)
        self.norm = final_norm(size)
        self.output = Linear(size.width, words.num_embeddings, bias=False)
        if tied:
            self.output.weight = words.weight
        else:
            nn.init.normal_(self.output.weight, std=size.width**-0.5)

    def read(self, tokens: Tensor, packing: Packing, encoded: Encoded) -> Tensor:
        """The state (N, D) after each real token of (B, L), for `output` to turn into logits."""
        x = self._embed(tokens[packing.row, packing.column], packing.column)
        causal = causal_bias(packing)
        sources, bias = self._project_source(encoded)
        for layer, source in zip(self.layers, sources, strict=True):
            to_past = partial(layer.attention, packing=packing, bias=causal)
            to_source = partial(layer.source, packing=packing, keys_values=source, bias=bias)
            x = layer(x, to_past, to_source)
        return self.norm(x)

    def begin(self, encoded: Encoded) -> SearchState:
        sources, bias = self._project_source(encoded)
        return SearchState(sources, bias, [s[..., :0, :] for s in sources], bias[..., :0])

    def step(self, tokens: Tensor, state: SearchState) -> Tensor:
        """The logits (B * R, V) that follow each beam's latest token (B, R)."""
        return self.output(self.advance(tokens, state))

    def advance(self, tokens: Tensor, state: SearchState) -> Tensor:
        """The states (B * R, D) after those tokens."""
        state.add_tokens(tokens.size(1))
        x = self._embed(tokens.flatten(), tokens.new_full((1,), state.steps))
        for number, layer in enumerate(self.layers):
            x = layer(
                x,
                partial(_step_to_past, layer.attention, state, number),
                partial(_step_to_source, layer.source, state, number),
            )
        state.steps += 1
        return self.norm(x)

    def _embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.dropout(self.words(tokens) + self.positions(positions))

    def _project_source(self, encoded: Encoded) -> tuple[list[Tensor], Tensor]:
        packing, rows = encoded.packing, encoded.rows
        sources = [
            packing.spread(layer.source.key_value(encoded.states), layer.source.heads, 2)
            for layer in self.layers
        ]
        if rows is None:
            return sources, packing.bias
        return [source.index_select(1, rows) for source in sources], packing.bias[rows]


def causal_bias(packing: Packing) -> Tensor:
    """(1, L, L): hides the later tokens, and with them the padding."""
    length = packing.mask.size(1)
    return torch.full((1, length, length), -math.inf, device=packing.mask.device).triu(1)


def _step_to_past(attention: SelfAttention, state: SearchState, layer: int, x: Tensor) -> Tensor:
    shape = (*state.ancestry.shape[:2], 3, attention.heads, -1)
    parts = attention.query_key_value(x).view(shape).permute(2, 0, 3, 1, 4)  # (3, B, H, R, E)
    keys, values = state.past[layer] = torch.cat([state.past[layer], parts[1:]], 3)
    mixed = attention.attend(parts[0], keys, values, state.ancestry)
    return attention.output(mixed.transpose(1, 2).reshape(len(x), -1))


def _step_to_source(
    attention: EncoderAttention, state: SearchState, layer: int, x: Tensor
) -> Tensor:
    queries = attention.query(x).view(*state.ancestry.shape[:2], attention.heads, -1)
    keys, values = state.source[layer]
    mixed = attention.attend(queries.transpose(1, 2), keys, values, state.source_bias)
    return attention.output(mixed.transpose(1, 2).reshape(len(x), -1))
