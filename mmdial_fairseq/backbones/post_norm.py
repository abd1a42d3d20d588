"""BART, BERT and RoBERTa on our packed layers: building those, and copying the weights in."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmdial_fairseq.backbones.native import NativeBackbone
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.modules.transformer.decoder import SearchState
from mmdial_fairseq.modules.transformer.encoder import Encoded
from mmdial_fairseq.modules.transformer.fusion import Fusion
from mmdial_fairseq.modules.transformer.layers import ACTIVATIONS, StackSize
from mmdial_fairseq.modules.transformer.packing import Packing
from mmdial_fairseq.modules.transformer.pretrained import PostNormDecoder, PostNormEncoder

# Each of our layer's parts, and those of theirs that are joined to make it.
_BART_LAYER = {
    "attention.query_key_value": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "attention.output": ["self_attn.out_proj"],
    "around_attention.norm": ["self_attn_layer_norm"],
    "source.query": ["encoder_attn.q_proj"],
    "source.key_value": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
    "source.output": ["encoder_attn.out_proj"],
    "around_source.norm": ["encoder_attn_layer_norm"],
    "feed_forward.expand": ["fc1"],
    "feed_forward.contract": ["fc2"],
    "around_feed_forward.norm": ["final_layer_norm"],
}
_BERT_LAYER = {
    "attention.query_key_value": [f"attention.self.{part}" for part in ("query", "key", "value")],
    "attention.output": ["attention.output.dense"],
    "around_attention.norm": ["attention.output.LayerNorm"],
    "feed_forward.expand": ["intermediate.dense"],
    "feed_forward.contract": ["output.dense"],
    "around_feed_forward.norm": ["output.LayerNorm"],
}


def build_encoder(flags: Any, metadata: Metadata, fusion: type[Fusion]) -> PostNormEncoder:
    size, tokenizer = _size(flags, metadata, "encoder"), metadata.tokenizer
    encoder = PostNormEncoder(
        size,
        nn.Embedding(len(metadata.vocabulary), size.width),
        fusion({name: metadata.width(name) for name in fusion.needs}, size.width),
        tokenizer.bos,
        pad=tokenizer.pad,
        eos=tokenizer.eos,
    )
    for part in encoder.modules():
        if isinstance(part, nn.LayerNorm):
            part.eps = metadata.pretrained["config"].get("layer_norm_eps", part.eps)
    return encoder


class BartBackbone(NativeBackbone):
    """BART's decoder was trained to read `</s> <s>` first. Its callers see only the second."""

    encoder: PostNormEncoder
    decoder: PostNormDecoder

    def __init__(self, flags: Any, metadata: Metadata, fusion: type[Fusion]) -> None:
        encoder = build_encoder(flags, metadata, fusion)
        decoder = PostNormDecoder(_size(flags, metadata, "decoder"), encoder.words)
        super().__init__(encoder, decoder, metadata.tokenizer.start)
        self._before_start = metadata.pretrained["config"]["decoder_start_token_id"]

    def decode(self, encoded: Encoded, tokens: Tensor, packing: Packing) -> Tensor:
        tokens = F.pad(tokens, (1, 0), value=self._before_start)
        longer = Packing(packing.lengths + 1)
        return super().decode(encoded, tokens, longer)[longer.column > 0]

    def begin(self, encoded: Encoded) -> SearchState:
        state = super().begin(encoded)
        first = encoded.packing.lengths.new_full((len(state.ancestry), 1), self._before_start)
        self.decoder.advance(first, state)
        return state

    @torch.no_grad()
    def load(self, model: Any) -> None:
        if model.final_logits_bias.any() or not model.config.tie_word_embeddings:
            raise InputError("--pretrained: a BART with an output layer of its own cannot be run.")
        load_encoder(self.encoder, model.model)
        _load_bart_stack(self.decoder, model.model.decoder)


@torch.no_grad()
def load_encoder(encoder: Any, model: Any) -> None:
    encoder.words.weight.copy_(model.get_input_embeddings().weight)
    encoder.measure_words()
    if model.config.model_type == "bart":
        return _load_bart_stack(encoder, model.encoder)
    inputs = model.embeddings
    positions = inputs.position_embeddings.weight + inputs.token_type_embeddings.weight[0]
    return _load_stack(encoder, positions, inputs.LayerNorm, model.encoder.layer, _BERT_LAYER)


def _load_bart_stack(ours: Any, theirs: Any) -> None:
    positions, norm = theirs.embed_positions.weight, theirs.layernorm_embedding
    _load_stack(ours, positions, norm, theirs.layers, _BART_LAYER)


def _load_stack(
    ours: Any, positions: Tensor, norm: nn.Module, layers: Any, parts: Mapping[str, list[str]]
) -> None:
    table = ours.positions.table
    table.copy_(positions[-len(table) :])  # BART and RoBERTa leave their first two unused
    ours.input_norm.load_state_dict(norm.state_dict())
    for layer, source in zip(ours.layers, layers, strict=True):
        for name, weight in layer.named_parameters():
            part, _, kind = name.rpartition(".")
            weight.copy_(torch.cat([source.get_parameter(f"{p}.{kind}") for p in parts[part]]))


def _size(flags: Any, metadata: Metadata, side: str) -> StackSize:
    config = metadata.pretrained["config"]
    if config["model_type"] == "bart":
        names = "d_model", f"{side}_ffn_dim", f"{side}_layers", f"{side}_attention_heads"
    else:
        names = "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"
    width, ffn_width, layers, heads = (config[name] for name in names)
    activation = config.get("hidden_act") or config["activation_function"]
    unusual = {
        f"the activation {activation}": activation not in ACTIVATIONS,
        "relative positions": config.get("position_embedding_type", "absolute") != "absolute",
        "scaled embeddings": config.get("scale_embedding"),
        "causal attention": config.get("is_decoder"),
    }
    for what, found in unusual.items():
        if found:
            name = metadata.pretrained["name"]
            raise InputError(f"--pretrained {name} has {what}, which cannot be run here.")
    unused = config["pad_token_id"] + 1 if "roberta" in config["model_type"] else 0
    return StackSize(
        width,
        ffn_width,
        layers,
        heads,
        config["max_position_embeddings"] - unused,
        learned_positions=True,
        activation=activation,
        dropout=flags.dropout,
        attention_dropout=flags.attention_dropout,
        activation_dropout=flags.activation_dropout,
    )
