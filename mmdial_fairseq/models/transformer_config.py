"""fairseq's transformer flags, with the paper's sizes as defaults, and the models they build."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mmdial_fairseq.backbones import post_norm
from mmdial_fairseq.backbones.base import Backbone
from mmdial_fairseq.backbones.causal import CausalBackbone
from mmdial_fairseq.backbones.native import NativeBackbone
from mmdial_fairseq.backbones.pretrained import ENCODERS, GENERATORS, require_family
from mmdial_fairseq.backbones.t5 import T5Backbone
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import PretrainedConfig, option, size_option
from mmdial_fairseq.modules.transformer.decoder import Decoder
from mmdial_fairseq.modules.transformer.embeddings import Embedding
from mmdial_fairseq.modules.transformer.encoder import Encoder, FusingEncoder
from mmdial_fairseq.modules.transformer.fusion import Fusion
from mmdial_fairseq.modules.transformer.layers import ACTIVATIONS, StackSize

SMALL_ENCODER = {
    "encoder_embed_dim": 128,
    "encoder_ffn_embed_dim": 512,
    "encoder_layers": 2,
    "encoder_attention_heads": 4,
}
_SMALL_DECODER = {"decoder_layers": 2, "decoder_attention_heads": 4, "share_all_embeddings": True}
SIZES = {"small": SMALL_ENCODER | _SMALL_DECODER}


@dataclass
class EncoderConfig(PretrainedConfig):
    size: str | None = size_option()
    encoder_embed_dim: int = option(512, "width of the encoder")
    encoder_ffn_embed_dim: int = option(2048, "width of the encoder's feed-forward layers")
    encoder_layers: int = option(3, "number of encoder layers")
    encoder_attention_heads: int = option(8, "number of encoder attention heads")
    encoder_normalize_before: bool = option(False, "apply layer norm before each encoder block")
    encoder_learned_pos: bool = option(False, "learn the encoder's token positions")
    max_source_positions: int = option(
        1024, "longest input, in tokens and objects; a longer context loses its oldest turns"
    )
    activation_fn: str = option("relu", f"one of {', '.join(ACTIVATIONS)}")
    dropout: float = option(0.1, "dropout on embeddings and on each block's output")
    attention_dropout: float = option(0.0, "dropout on attention weights")
    activation_dropout: float = option(0.0, "dropout inside the feed-forward layers")


@dataclass
class EncoderDecoderConfig(EncoderConfig):
    decoder_embed_dim: int | None = option(None, "width of the decoder (default: the encoder's)")
    decoder_ffn_embed_dim: int | None = option(
        None, "width of the decoder's feed-forward layers (default: the encoder's)"
    )
    decoder_layers: int = option(3, "number of decoder layers")
    decoder_attention_heads: int = option(8, "number of decoder attention heads")
    decoder_normalize_before: bool = option(False, "apply layer norm before each decoder block")
    decoder_learned_pos: bool = option(False, "learn the decoder's token positions")
    max_target_positions: int = option(1024, "longest reply that can be generated, in tokens")
    share_decoder_input_output_embed: bool = option(
        False, "tie the decoder's embeddings to its output layer"
    )
    share_all_embeddings: bool = option(False, "tie the encoder's embeddings to both as well")
    read_captions: bool = option(False, "also read the captions of the reply's image, as text")
    image_dropout: float | None = option(
        None, "the share of images hidden in training (default: 0, or 0.3 with --pretrained)"
    )


def stack_size(cfg: Any, side: str) -> StackSize:
    """The size of the "encoder" or the "decoder"."""
    size = StackSize(
        width=getattr(cfg, f"{side}_embed_dim") or cfg.encoder_embed_dim,
        ffn_width=getattr(cfg, f"{side}_ffn_embed_dim") or cfg.encoder_ffn_embed_dim,
        layers=getattr(cfg, f"{side}_layers"),
        heads=getattr(cfg, f"{side}_attention_heads"),
        max_positions=cfg.max_source_positions if side == "encoder" else cfg.max_target_positions,
        learned_positions=getattr(cfg, f"{side}_learned_pos"),
        normalize_before=getattr(cfg, f"{side}_normalize_before"),
        activation=cfg.activation_fn,
        dropout=cfg.dropout,
        attention_dropout=cfg.attention_dropout,
        activation_dropout=cfg.activation_dropout,
    )
    if size.heads < 1 or size.width % size.heads:
        raise InputError(
            f"--{side}-attention-heads {size.heads} must divide --{side}-embed-dim {size.width}."
        )
    if size.activation not in ACTIVATIONS:
        raise InputError(f"--activation-fn {size.activation}: choose {' or '.join(ACTIVATIONS)}.")
    return size


def build_encoder(
    cfg: EncoderConfig,
    metadata: Metadata,
    fusion: type[Fusion] = Fusion,
    kind: type[Encoder] = Encoder,
) -> FusingEncoder:
    """`kind` is for an encoder that starts from nothing."""
    if pretrained := metadata.pretrained:
        require_family(pretrained["name"], pretrained["config"]["model_type"], ENCODERS)
        return post_norm.build_encoder(cfg, metadata, fusion)
    size, tokenizer = stack_size(cfg, "encoder"), metadata.tokenizer
    widths = {name: metadata.width(name) for name in fusion.needs}
    words = Embedding(len(metadata.vocabulary), size.width)
    return kind(size, words, fusion(widths, size.width), pad=tokenizer.pad, eos=tokenizer.eos)


def longest_input(flag: int, metadata: Metadata) -> int:
    """A pretrained model may have fewer positions than the flag asks for."""
    config = metadata.pretrained.get("config", {})
    return min(flag, config.get("max_position_embeddings", flag))


def build_backbone(
    cfg: EncoderDecoderConfig, metadata: Metadata, fusion: type[Fusion]
) -> Backbone[Any]:
    if pretrained := metadata.pretrained:
        family = pretrained["config"]["model_type"]
        require_family(pretrained["name"], family, GENERATORS)
        kinds: dict[str, Callable[..., Backbone[Any]]] = {
            "bart": post_norm.BartBackbone,
            "t5": T5Backbone,
            "llama": CausalBackbone,
        }
        return kinds[family](cfg, metadata, fusion)
    encoder = build_encoder(cfg, metadata, fusion)
    size = stack_size(cfg, "decoder")
    if cfg.share_all_embeddings and size.width != cfg.encoder_embed_dim:
        raise InputError("--share-all-embeddings needs an encoder and a decoder of one width.")
    shared = cfg.share_all_embeddings
    words = encoder.words if shared else Embedding(len(metadata.vocabulary), size.width)
    tied = shared or cfg.share_decoder_input_output_embed
    decoder = Decoder(size, words, cfg.encoder_embed_dim, tied=tied)
    return NativeBackbone(encoder, decoder, metadata.tokenizer.start)
