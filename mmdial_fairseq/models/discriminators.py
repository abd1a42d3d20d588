"""How well a reply fits its image (sections 5.1 and 5.2)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from fairseq.models import ARCH_MODEL_REGISTRY, register_model
from torch import Tensor
from torch.nn import functional as F

from mmdial_fairseq.backbones.post_norm import load_encoder
from mmdial_fairseq.backbones.pretrained import ENCODERS
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.data.openvidial.examples import Episodes
from mmdial_fairseq.data.openvidial.pairs import PairDataset
from mmdial_fairseq.models.base import DialogModel, option
from mmdial_fairseq.models.generators import Generator
from mmdial_fairseq.models.transformer_config import SMALL_ENCODER, EncoderConfig, build_encoder
from mmdial_fairseq.modules.transformer.embeddings import VisualProjection, is_present
from mmdial_fairseq.modules.transformer.packing import Packing
from mmdial_fairseq.runtime.linear import Linear
from mmdial_fairseq.text.tokenizers import MAX_TURN_TOKENS


@dataclass
class DiscriminatorConfig(EncoderConfig):
    hidden_dim: int = option(512, "width of the layer that joins a token with the image")
    freeze_encoder: bool = option(False, "keep the text encoder's weights as they start")


class Discriminator(DialogModel):
    """log q(image, reply). A subclass says how an image becomes one vector."""

    tasks = ("openvidial", "visdial")
    sizes: ClassVar = {"small": {**SMALL_ENCODER, "hidden_dim": 128}}
    criterions = ("negative_sampling",)
    families = ENCODERS

    def __init__(self, cfg: DiscriminatorConfig, metadata: Metadata) -> None:
        super().__init__()
        self.encoder = build_encoder(cfg, metadata)
        # One layer on [token, image], in halves so that neither is projected twice.
        self.token_projection = Linear(self.encoder.width, cfg.hidden_dim)
        self.image_projection = VisualProjection(metadata.width(self.needs[0]), cfg.hidden_dim)
        if metadata.pretrained:  # a random start would be noise that few photos cannot undo
            torch.nn.init.zeros_(self.image_projection.projection.weight)
        self.encoder.requires_grad_(not cfg.freeze_encoder)
        self.output = torch.nn.Linear(cfg.hidden_dim, 1)

    def examples(self, episodes: Episodes) -> PairDataset:
        return episodes.image_pairs()

    def load_pretrained(self, model: Any) -> None:
        load_encoder(self.encoder, model)

    def max_positions(self) -> tuple[int, int]:
        return MAX_TURN_TOKENS, MAX_TURN_TOKENS

    def start_from(self, arch: str) -> None:
        """The paper's discriminator reads the reply with the generator's encoder."""
        if not issubclass(ARCH_MODEL_REGISTRY.get(arch, object), Generator | Discriminator):
            super().start_from(arch)
        self.take_only("encoder")

    def pool(self, images: Mapping[str, Tensor]) -> Tensor:
        """One vector (U, F) for each image; zeros for a missing one."""
        raise NotImplementedError

    def forward(
        self,
        src_tokens: Tensor,
        images: Mapping[str, Tensor],
        image_index: Tensor,
        sentences: Tensor | None = None,
    ) -> Tensor:
        """log q (P, C) of P sentences, each with the C images that `image_index` names.

        `sentences` names the row of `src_tokens` for each of the P; by default they are all rows
        in order. A missing image scores 0, whatever the sentence.
        """
        encoded = self.encoder(src_tokens)
        tokens = encoded.packing.pad(self.token_projection(encoded.states))[:, 1:]  # after [CLS]
        lengths = encoded.packing.lengths - 1
        if sentences is not None:
            tokens, lengths = tokens[sentences], lengths[sentences]
        packing = Packing(lengths)
        pooled = self.pool(images)
        seen = F.embedding(image_index[packing.row], self.image_projection(pooled))  # (N, C, H)
        hidden = F.relu(tokens[packing.row, packing.column, None] + seen)
        log_q = F.logsigmoid(self.output(hidden).float()[..., 0])  # (N, C)
        mean = packing.pad(log_q).sum(1) / lengths[:, None]  # Eq. 8, 12
        return mean * is_present(pooled)[image_index]


@register_model("coarse_discriminator", dataclass=DiscriminatorConfig)
class CoarseDiscriminator(Discriminator):
    needs = ("features",)

    def pool(self, images: Mapping[str, Tensor]) -> Tensor:
        return images["features"]


@register_model("fine_discriminator", dataclass=DiscriminatorConfig)
class FineDiscriminator(Discriminator):
    needs = ("objects",)

    def pool(self, images: Mapping[str, Tensor]) -> Tensor:
        objects = images["objects"]
        return objects.float().sum(1) / is_present(objects).sum(1, keepdim=True).clamp(min=1)
