"""Our own packed layers, whether they start from nothing or from BART's weights."""

from typing import Any

from torch import Tensor

from mmdial_fairseq.backbones.base import Backbone
from mmdial_fairseq.modules.transformer.decoder import Decoder, SearchState
from mmdial_fairseq.modules.transformer.encoder import Encoded, FusingEncoder
from mmdial_fairseq.modules.transformer.packing import Packing


class NativeBackbone(Backbone[SearchState]):
    encoder: FusingEncoder
    decoder: Decoder

    def __init__(self, encoder: FusingEncoder, decoder: Decoder, start: int) -> None:
        self.encoder, self.decoder = encoder, decoder
        self.size, self.pad, self.start = decoder.output.out_features, encoder.pad, start

    def encode(self, **source: Any) -> Encoded:
        return self.encoder(**source)

    def decode(self, encoded: Encoded, tokens: Tensor, packing: Packing) -> Tensor:
        return self.decoder.read(tokens, packing, encoded)

    def logits(self, states: Tensor) -> Tensor:
        return self.decoder.output(states)

    def begin(self, encoded: Encoded) -> SearchState:
        return self.decoder.begin(encoded)

    def step(self, state: SearchState, tokens: Tensor) -> Tensor:
        return self.decoder.step(tokens, state)

    def reorder(self, state: SearchState, contexts: Tensor | None, parents: Tensor) -> None:
        state.reorder(contexts, parents)
