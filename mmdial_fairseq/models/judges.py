"""The judge of adversarial evaluation (section 6.2): is a dialog's last turn human?"""

from dataclasses import dataclass
from typing import Any, ClassVar

from fairseq.models import register_model
from torch import Tensor, nn

from mmdial_fairseq.backbones.post_norm import load_encoder
from mmdial_fairseq.backbones.pretrained import ENCODERS
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.models.base import DialogModel, option
from mmdial_fairseq.models.transformer_config import EncoderConfig, build_encoder, longest_input
from mmdial_fairseq.modules.transformer.embeddings import Marker
from mmdial_fairseq.modules.transformer.encoder import Encoder, ReadoutLayer
from mmdial_fairseq.modules.transformer.fusion import CoarseFusion, FineFusion, Fusion, Text
from mmdial_fairseq.modules.transformer.layers import StackSize
from mmdial_fairseq.text.tokenizers import MAX_TURN_TOKENS


@dataclass
class JudgeConfig(EncoderConfig):
    """The paper gives no size. A judge learns from one validation split, so it is small."""

    encoder_embed_dim: int = option(64, "width of the encoder")
    encoder_ffn_embed_dim: int = option(128, "width of the encoder's feed-forward layers")
    encoder_layers: int = option(2, "number of encoder layers")
    encoder_attention_heads: int = option(4, "number of encoder attention heads")


class JudgeEncoder(Encoder):
    """Marks the reply's words that the context also has.

    A few thousand samples are too few for attention to discover that two tokens are the same.
    """

    def __init__(self, size: StackSize, *parts: Any, **ids: Any) -> None:
        super().__init__(size, *parts, **ids)
        if size.layers:
            self.layers[-1] = ReadoutLayer(size)
        self.repeated_word = Marker(size.width)

    def embed(self, tokens: Tensor) -> Text:
        text = super().embed(tokens)
        in_context = ((tokens[:, :, None] == tokens[:, None]) & (text.turn[:, None] > 1)).any(2)
        repeated = in_context & text.is_word & (text.turn == 1)
        text.vectors = text.vectors + repeated[..., None] * self.repeated_word.repeated(1)
        return text


class Judge(DialogModel):
    tasks = ("adversarial",)
    criterions = ("human_or_generated",)
    families = ENCODERS
    fusion: ClassVar[type[Fusion]] = Fusion

    def __init__(self, cfg: JudgeConfig, metadata: Metadata) -> None:
        super().__init__()
        self.needs = self.fusion.needs
        self.encoder = build_encoder(cfg, metadata, self.fusion, JudgeEncoder)
        self.output = nn.Linear(self.encoder.width, 1)
        self.limit = longest_input(cfg.max_source_positions, metadata)

    def load_pretrained(self, model: Any) -> None:
        load_encoder(self.encoder, model)

    def max_positions(self) -> tuple[int, int]:
        """Of the context, and of the reply that follows it."""
        return self.limit, MAX_TURN_TOKENS

    def forward(self, **source: Any) -> Tensor:
        """The log-odds (B,) that the last turn is human, read from [CLS]."""
        encoded = self.encoder(**source)
        return self.output(encoded.packing.pad(encoded.states)[:, 0])[:, 0].float()


@register_model("text_judge", dataclass=JudgeConfig)
class TextJudge(Judge):
    """For data that has no features."""


@register_model("coarse_judge", dataclass=JudgeConfig)
class CoarseJudge(Judge):
    """The paper's: each turn's words with its image's vector."""

    fusion = CoarseFusion


@register_model("fine_judge", dataclass=JudgeConfig)
class FineJudge(Judge):
    """The words, and the objects in each turn's image."""

    fusion = FineFusion
