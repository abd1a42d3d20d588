"""T5 and Llama, whose layers run in `transformers`, with our linear layers put in."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmdial_fairseq.backbones.base import Backbone
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.modules.transformer.encoder import Encoded
from mmdial_fairseq.modules.transformer.fusion import Fusion
from mmdial_fairseq.modules.transformer.packing import Packing
from mmdial_fairseq.modules.transformer.pretrained import PretrainedInput
from mmdial_fairseq.runtime.linear import Linear
from mmdial_fairseq.runtime.transfer import upload


@dataclass
class CachedSearch:
    """Each of N = B * R beams has a row of its own."""

    cache: Any
    mask: Tensor  # (N, S): what is real of the context
    context: Tensor  # (N, S, D), for a decoder that attends to it
    beams: int = 1


class WrappedBackbone(Backbone[CachedSearch]):
    encoder: PretrainedInput
    beams_at_once = 400  # each has a copy of its context's keys and values

    def __init__(self, flags: Any, metadata: Metadata, fusion: type[Fusion]) -> None:
        import transformers

        dropouts = {"dropout_rate": flags.dropout, "attention_dropout": flags.attention_dropout}
        config = transformers.AutoConfig.for_model(**metadata.pretrained["config"] | dropouts)
        self.settings = metadata.pretrained["config"]
        self.body = transformers.AutoModel.from_config(config, dtype=torch.float32)
        for part in self.body.modules():
            if type(part) is nn.Linear:
                part.__class__ = Linear  # or --precision would leave it as it is
        words, tokenizer = self.body.get_input_embeddings(), metadata.tokenizer
        self.size, self.pad, self.start = words.num_embeddings, tokenizer.pad, tokenizer.start
        self.output = Linear(words.embedding_dim, self.size, bias=False)
        if metadata.pretrained["tied"]:
            self.output.weight = words.weight
        fused = fusion({name: metadata.width(name) for name in fusion.needs}, words.embedding_dim)
        ids = {"pad": tokenizer.pad, "eos": tokenizer.eos}
        self.encoder = PretrainedInput(words, fused, **ids)
        self.decoder = nn.ModuleDict({"body": self.body, "output": self.output})

    def load(self, model: Any) -> None:
        weights = model.base_model.state_dict()
        self.body.load_state_dict({name: weights[name] for name in self.body.state_dict()})
        self.output.load_state_dict(model.get_output_embeddings().state_dict())
        self.encoder.measure_words()

    def logits(self, states: Tensor) -> Tensor:
        return self.output(states)

    def step(self, state: CachedSearch, tokens: Tensor) -> Tensor:
        output = self.advance(state, tokens.reshape(-1, 1))
        state.cache = output.cache
        return self.logits(output.last_hidden_state[:, 0])

    @abstractmethod
    def advance(self, state: CachedSearch, tokens: Tensor) -> Any:
        """The output of `transformers` for one more token (N, 1)."""

    def reorder(self, state: CachedSearch, contexts: Tensor | None, parents: Tensor) -> None:
        if contexts is None:
            contexts = torch.arange(len(parents), device=parents.device)
        rows = (upload(contexts, parents.device)[:, None] * state.beams + parents).flatten()
        state.cache.reorder_cache(rows)
        state.mask, state.context = state.mask[rows], state.context[rows]
        state.beams = parents.size(1)


class T5Backbone(WrappedBackbone):
    def encode(self, **source: Any) -> Encoded:
        embedded = self.encoder(**source)
        vectors, mask = _padded(embedded)
        states = self.body.encoder(inputs_embeds=vectors, attention_mask=mask).last_hidden_state
        return Encoded(states[mask], embedded.packing)

    def decode(self, encoded: Encoded, tokens: Tensor, packing: Packing) -> Tensor:
        output = self._read(tokens, *_padded(encoded), use_cache=False)
        return output.last_hidden_state[packing.row, packing.column]

    def logits(self, states: Tensor) -> Tensor:
        scale = states.size(-1) ** -0.5 if self.settings["scale_decoder_outputs"] else 1
        return self.output(states * scale)

    def begin(self, encoded: Encoded) -> CachedSearch:
        context, mask = _padded(encoded)
        return CachedSearch(None, mask, context)

    def advance(self, state: CachedSearch, tokens: Tensor) -> Any:
        return self._read(tokens, state.context, state.mask, cache=state.cache, use_cache=True)

    def _read(self, tokens: Tensor, context: Tensor, mask: Tensor, **options: Any) -> Any:
        return self.body.decoder(
            tokens, encoder_hidden_states=context, encoder_attention_mask=mask, **options
        )


class CausalBackbone(WrappedBackbone):
    """A decoder alone, which reads the context and then the reply."""

    def encode(self, **source: Any) -> Encoded:
        return self.encoder(**source)

    def decode(self, encoded: Encoded, tokens: Tensor, packing: Packing) -> Tensor:
        context, mask = _padded(encoded)
        places = packing.row, mask.sum(1)[packing.row] + packing.column
        reply = self.encoder.words(tokens[packing.row, packing.column])
        whole = F.pad(context, (0, 0, 0, packing.mask.size(1))).index_put(places, reply)
        whole = whole[:, : int(places[1].max()) + 1]  # padding comes last, so needs no mask
        return self.body(inputs_embeds=whole, use_cache=False).last_hidden_state[places]

    def begin(self, encoded: Encoded) -> CachedSearch:
        context, mask = _padded(encoded)
        cache = self.body(inputs_embeds=context, use_cache=True).cache
        return CachedSearch(cache, mask, context[:, :0])

    def advance(self, state: CachedSearch, tokens: Tensor) -> Any:
        positions, state.mask = state.mask.sum(1, True), F.pad(state.mask, (0, 1), value=True)
        cached = {"cache": state.cache, "use_cache": True}
        return self.body(tokens, attention_mask=state.mask, position_ids=positions, **cached)


def _padded(encoded: Encoded) -> tuple[Tensor, Tensor]:
    """The states (B, S, D) that each decoded row reads, and their mask."""
    states, mask = encoded.packing.pad(encoded.states), encoded.packing.mask
    return (states, mask) if encoded.rows is None else (states[encoded.rows], mask[encoded.rows])
