"""T5, which searches with the cache of `transformers`."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mmdial_fairseq.backbones.wrapped import WrappedBackbone
from mmdial_fairseq.modules.transformer.encoder import Encoded
from mmdial_fairseq.modules.transformer.packing import Packing
from mmdial_fairseq.modules.transformer.pretrained import EncoderInput
from mmdial_fairseq.runtime.transfer import upload


@dataclass
class CachedSearch:
    """Each of N = B * R beams has a row of its own."""

    cache: Any
    mask: Tensor  # (N, S): what is real of the context
    context: Tensor  # (N, S, D)
    beams: int = 1


class T5Backbone(WrappedBackbone[CachedSearch]):
    input_kind = EncoderInput
    beams_at_once = 400  # each has a copy of its context's keys and values

    def encode(self, **source: Any) -> Encoded:
        embedded = self.encoder(**source)
        vectors, mask = embedded.padded()
        states = self.body.encoder(inputs_embeds=vectors, attention_mask=mask).last_hidden_state
        return Encoded(states[mask], embedded.packing)

    def decode(self, encoded: Encoded, tokens: Tensor, packing: Packing) -> Tensor:
        output = self._read(tokens, *encoded.padded(), use_cache=False)
        return output.last_hidden_state[packing.row, packing.column]

    def logits(self, states: Tensor) -> Tensor:
        scale = states.size(-1) ** -0.5 if self.settings["scale_decoder_outputs"] else 1
        return self.output(states * scale)

    def begin(self, encoded: Encoded) -> CachedSearch:
        context, mask = encoded.padded()
        return CachedSearch(None, mask, context)

    def step(self, state: CachedSearch, tokens: Tensor) -> Tensor:
        cached = {"cache": state.cache, "use_cache": True}
        output = self._read(tokens.reshape(-1, 1), state.context, state.mask, **cached)
        state.cache = output.cache
        return self.logits(output.last_hidden_state[:, 0])

    def reorder(self, state: CachedSearch, contexts: Tensor | None, parents: Tensor) -> None:
        if contexts is None:
            contexts = torch.arange(len(parents), device=parents.device)
        rows = (upload(contexts, parents.device)[:, None] * state.beams + parents).flatten()
        state.cache.reorder_cache(rows)
        state.mask, state.context = state.mask[rows], state.context[rows]
        state.beams = parents.size(1)

    def _read(self, tokens: Tensor, context: Tensor, mask: Tensor, **options: Any) -> Any:
        return self.body.decoder(
            tokens, encoder_hidden_states=context, encoder_attention_mask=mask, **options
        )
