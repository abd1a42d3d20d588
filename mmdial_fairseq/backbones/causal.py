"""Llama: a decoder alone, which reads the context and then the reply.

Its layers run in `transformers` on packed tokens, and hand their attention back to us. The input of
one reply is often the beginning of the next one's, and is then read only once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmdial_fairseq.backbones.wrapped import WrappedBackbone
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.modules.dropout import Dropout
from mmdial_fairseq.modules.transformer.decoder import SearchState, causal_bias
from mmdial_fairseq.modules.transformer.encoder import Encoded
from mmdial_fairseq.modules.transformer.fusion import Fusion
from mmdial_fairseq.modules.transformer.interleaving import INTERLEAVED
from mmdial_fairseq.modules.transformer.layers import attend
from mmdial_fairseq.modules.transformer.packing import Packing
from mmdial_fairseq.modules.transformer.pretrained import CausalInput

_ATTENTION = "mmdial"  # our name among the attention functions of `transformers`


@dataclass
class CausalSearch:
    seen: SearchState  # its past begins with the context
    last: Tensor  # (B, D): the state after each context, which stands for the start token's


class CausalBackbone(WrappedBackbone[CausalSearch]):
    input_kind = CausalInput
    encoder: CausalInput
    shares_beginnings = True

    def __init__(self, flags: Any, metadata: Metadata, fusion: type[Fusion]) -> None:
        import transformers

        super().__init__(flags, metadata, INTERLEAVED.get(fusion, fusion))
        transformers.AttentionInterface.register(_ATTENTION, _hand_back)
        self.body.set_attn_implementation(_ATTENTION)
        self.decoder.dropout = self.dropout = Dropout(flags.attention_dropout)

    def encode(self, **source: Any) -> Encoded:
        return self.encoder(**source)

    def decode(self, encoded: Encoded, tokens: Tensor, packing: Packing) -> Tensor:
        context, mask = encoded.padded()
        ends = mask.sum(1) - 1
        rows, columns = packing.row, ends[packing.row] + packing.column
        words = packing.column > 0  # the context's last vector takes the start token's place
        reply = self.encoder.embed_reply(tokens[packing.row, packing.column][words])
        whole = F.pad(context, (0, 0, 0, packing.mask.size(1)))
        whole = whole.index_put((rows[words], columns[words]), reply)
        states, starts, _ = self._read(whole, ends + packing.lengths)
        return states.index_select(0, starts[rows] + columns)

    def begin(self, encoded: Encoded) -> CausalSearch:
        context, mask = encoded.padded()
        lengths, past = mask.sum(1), list[Tensor]()
        states, starts, owners = self._read(context, lengths, past)
        for layer, keys_values in enumerate(past):
            past[layer] = keys_values.index_select(1, owners)
        bias = torch.where(mask[:, None, : int(lengths.max())], 0.0, -math.inf)
        return CausalSearch(SearchState([], bias, past, bias), states[starts + lengths - 1])

    def step(self, state: CausalSearch, tokens: Tensor) -> Tensor:
        seen, (count, beams) = state.seen, tokens.shape
        seen.steps += 1
        if seen.steps == 1:
            return self.logits(state.last.repeat_interleave(beams, 0))
        positions = (seen.ancestry[:, 0] == 0).sum(1).repeat_interleave(beams)
        seen.add_tokens(beams)

        def to_past(layer: int, queries: Tensor, keys_values: Tensor) -> Tensor:
            latest = keys_values.unflatten(0, (count, beams)).permute(2, 0, 3, 1, 4)
            seen.past[layer] = torch.cat([seen.past[layer], latest], 3)
            queries = queries.unflatten(0, (count, beams)).transpose(1, 2)
            mixed = self._attend(queries, seen.past[layer], seen.ancestry)
            return mixed.transpose(1, 2).flatten(0, 1)

        return self.logits(self._run(self.encoder.words(tokens.flatten()), positions, to_past))

    def reorder(self, state: CausalSearch, contexts: Tensor | None, parents: Tensor) -> None:
        state.seen.reorder(contexts, parents)

    def _read(
        self, vectors: Tensor, lengths: Tensor, past: list[Tensor] | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The states (N, D) of padded rows, where each row's begin, and which row that was read.

        `past` is given each layer's keys and values of the rows that were read.
        """
        read = ~begins_the_next(vectors, lengths)
        owners = read.cumsum(0) - read.long()
        packing = Packing(lengths[read])
        bias = causal_bias(packing)

        def to_past(_: int, queries: Tensor, keys_values: Tensor) -> Tensor:
            spread = packing.spread(keys_values, keys_values.size(2), 2)
            if past is not None:
                past.append(spread)
            queries = packing.spread(queries, queries.size(1)).squeeze(0)
            return packing.gather(self._attend(queries, spread, bias))

        x = vectors[read.nonzero()[packing.row, 0], packing.column]
        return self._run(x, packing.column, to_past), packing.starts[owners], owners

    def _run(self, x: Tensor, positions: Tensor, to_past: Callable[..., Tensor]) -> Tensor:
        output = self.body(
            inputs_embeds=x[None], position_ids=positions[None], use_cache=False, to_past=to_past
        )
        return output.last_hidden_state.squeeze(0)

    def _attend(self, queries: Tensor, keys_values: Tensor, bias: Tensor) -> Tensor:
        """The heads that share their keys attend as one head with more queries."""
        keys, values = keys_values
        grouped = queries.reshape(*keys.shape[:2], -1, keys.size(3))
        bias = bias.repeat(1, queries.size(1) // keys.size(1), 1)
        return attend(grouped, keys, values, bias, self.dropout).reshape(queries.shape)


def begins_the_next(vectors: Tensor, lengths: Tensor) -> Tensor:
    """For each padded row of (B, L, D), whether the next row begins with all of it."""
    padding = torch.arange(vectors.size(1), device=lengths.device) >= lengths[:-1, None]
    same = ((vectors[:-1] == vectors[1:]).all(2) | padding).all(1)
    return F.pad(same & (lengths[:-1] <= lengths[1:]), (0, 1))


def _hand_back(
    module: Any, queries: Tensor, keys: Tensor, values: Tensor, *_: Any, **options: Any
) -> tuple[Tensor, None]:
    """`to_past` gets the layer, the queries (N, H, E), and the keys and values (N, 2, H, E)."""
    queries, keys, values = (
        x.squeeze(0).transpose(0, 1).type_as(values) for x in (queries, keys, values)
    )
    return options["to_past"](module.layer_idx, queries, torch.stack([keys, values], 1))[None], None
