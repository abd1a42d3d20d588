"""Our generators behind the interface that fairseq's `SequenceGenerator` drives, as an oracle."""

from typing import Any

from fairseq.models import FairseqIncrementalDecoder
from torch import Tensor, nn

from mmdial_fairseq.models.generators import Generator, Output
from mmdial_fairseq.modules.transformer.encoder import Encoded


class StockModel(nn.Module):
    def __init__(self, model: Generator) -> None:
        super().__init__()
        self.encoder = _Encoder(model)
        self.decoder = _Decoder(model)
        self.get_normalized_probs = model.get_normalized_probs
        self.limit = model.max_positions()[1]

    def max_decoder_positions(self) -> int:
        return self.limit


class _Encoder(nn.Module):
    def __init__(self, model: Generator) -> None:
        super().__init__()
        self.inner = model.encoder

    def forward_torchscript(self, net_input: dict[str, Any]) -> Encoded:
        return self.inner(**net_input)

    def reorder_encoder_out(self, encoded: Encoded, order: Tensor) -> Encoded:
        return encoded.select(order)


class _Decoder(FairseqIncrementalDecoder):
    """fairseq keeps each sentence's beams in consecutive rows, the same number for all."""

    def __init__(self, model: Generator) -> None:
        super().__init__(None)
        self.inner = model.decoder

    def forward(
        self, tokens: Tensor, encoder_out: Encoded, incremental_state: dict[str, Any]
    ) -> Output:
        if not incremental_state:
            sentences = Encoded(encoder_out.states, encoder_out.packing)
            incremental_state["search"] = self.inner.begin(sentences)
        state = incremental_state["search"]
        logits = self.inner.step(tokens[:, -1].view(len(state.ancestry), -1), state)
        return Output(logits.float()[:, None])

    def reorder_incremental_state_scripting(
        self, incremental_state: dict[str, Any], order: Tensor
    ) -> None:
        state = incremental_state["search"]
        count, beams, _ = state.ancestry.shape
        order = order.view(-1, beams)
        if len(order) < count:
            state.keep(order[:, 0] // beams)
        state.follow(order % beams)
