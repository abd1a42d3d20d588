"""NoVisual, CoarseVisual, FineVisual (sections 4.1 to 4.3) and the backward model."""

import logging
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from fairseq.models import ARCH_MODEL_REGISTRY, register_model
from torch import Tensor

from mmdial_fairseq.backbones.pretrained import GENERATORS
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.data.openvidial.examples import Episodes
from mmdial_fairseq.data.openvidial.replies import EpisodeReplies, ReplyDataset, TextOrderedReplies
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import DialogModel
from mmdial_fairseq.models.transformer_config import (
    SIZES,
    EncoderDecoderConfig,
    build_backbone,
    longest_input,
)
from mmdial_fairseq.modules.transformer.fusion import CoarseFusion, FineFusion, Fusion
from mmdial_fairseq.modules.transformer.packing import Packing
from mmdial_fairseq.modules.transformer.speakers import Speakers
from mmdial_fairseq.text.keys import key_of

logger = logging.getLogger(__name__)


class Output(NamedTuple):
    logits: Tensor  # (B, T, V), or in the cheaper forms (N, V) and (N, 1)
    extra: None = None  # where fairseq looks for attention weights


class Generator(DialogModel):
    """p(reply | context), for Eq. 2, 5 and 6. A subclass chooses how images are fused."""

    tasks = ("openvidial", "visdial")
    sizes: ClassVar = SIZES
    criterions = ("cross_entropy", "label_smoothed_cross_entropy")
    families = GENERATORS
    fusion: ClassVar[type[Fusion]] = Fusion

    def __init__(self, cfg: EncoderDecoderConfig, metadata: Metadata) -> None:
        super().__init__()
        self.needs = self.fusion.needs + ("captions",) * cfg.read_captions
        self.backbone = build_backbone(cfg, metadata, self.fusion)
        self.encoder, self.decoder = self.backbone.encoder, self.backbone.decoder  # the weights
        if (names := metadata.extra.get("speakers")) is not None:
            self.encoder.speakers = Speakers(list(map(key_of, names)), self.encoder.width)
        hidden = 0.3 if metadata.pretrained else 0.0
        self.encoder.image_dropout = hidden if cfg.image_dropout is None else cfg.image_dropout
        self.limits = (
            longest_input(cfg.max_source_positions, metadata),
            longest_input(cfg.max_target_positions, metadata),
        )

    def load_pretrained(self, model: Any) -> None:
        self.backbone.load(model)

    def examples(self, episodes: Episodes) -> ReplyDataset:
        # Speakers and captions make each reply's context its own from the first token on.
        alike = episodes.turns.speakers is None and "captions" not in self.needs
        if alike and self.backbone.shares_beginnings:
            return episodes.replies(kind=EpisodeReplies)
        kind = TextOrderedReplies if self.metadata.pretrained else ReplyDataset
        return episodes.replies(kind=kind)

    def forward(
        self,
        prev_output_tokens: Tensor,
        packed: bool = False,
        target: Tensor | None = None,
        **source: Any,
    ) -> Output:
        """Padded logits, as fairseq expects. Its stock criterions also take two cheaper forms.

        With `packed`, only real tokens get logits. With `target`, each real token gets a single
        column, its log-probability. `get_normalized_probs` and `get_targets` follow suit.
        """
        backbone = self.backbone
        packing = Packing((prev_output_tokens != backbone.pad).sum(1))
        states = backbone.decode(backbone.encode(**source), prev_output_tokens, packing)
        if target is not None:
            return Output(backbone.pick(states, target[packing.row, packing.column])[:, None])
        return Output(backbone.logits(states if packed else packing.pad(states)))

    def get_normalized_probs(self, net_output: Any, log_probs: bool, sample: Any = None) -> Tensor:
        logits = net_output[0]
        normalized = logits if logits.size(-1) == 1 else logits.log_softmax(-1, dtype=torch.float32)
        return normalized if log_probs else normalized.exp()

    def get_targets(self, sample: dict[str, Any], net_output: Output) -> Tensor:
        target, logits = sample["target"], net_output.logits
        if logits.size(-1) == 1:
            return target.new_zeros(len(logits))
        return target[target != self.backbone.pad] if logits.dim() == 2 else target

    def max_positions(self) -> tuple[int, int]:
        return self.limits

    def start_from(self, arch: str) -> None:
        if not issubclass(ARCH_MODEL_REGISTRY.get(arch, object), Generator):
            super().start_from(arch)
        logger.info(f"fine-tuning from {arch}: the fusion of images starts afresh")
        self.take_only("encoder", "decoder")


@register_model("no_visual", dataclass=EncoderDecoderConfig)
class NoVisual(Generator):
    """The context's text alone."""


@register_model("coarse_visual", dataclass=EncoderDecoderConfig)
class CoarseVisual(Generator):
    """One vector for each image."""

    fusion = CoarseFusion


@register_model("fine_visual", dataclass=EncoderDecoderConfig)
class FineVisual(Generator):
    """One vector for each object in each image."""

    fusion = FineFusion


@register_model("backward_text", dataclass=EncoderDecoderConfig)
class BackwardText(Generator):
    """p(previous turn | reply), the second term of Eq. 10 and 11."""

    def __init__(self, cfg: EncoderDecoderConfig, metadata: Metadata) -> None:
        if cfg.read_captions:
            raise InputError("backward_text reads only the reply. Leave out --read-captions.")
        super().__init__(cfg, metadata)

    def examples(self, episodes: Episodes) -> ReplyDataset:
        return episodes.previous_turns()


def require_generators(models: Sequence[DialogModel], *, reranked: bool) -> None:
    """Refuse models in --path that cannot search, or cannot search together."""
    for model in models:
        if not isinstance(model, Generator):
            raise InputError(
                f"A {model.arch} cannot generate. Give --path a generator, and give this "
                "checkpoint to --discriminator."
            )
    backward = {isinstance(model, BackwardText) for model in models}
    if True in backward and (reranked or False in backward):
        raise InputError("Give the backward_text checkpoint to --backward-model, not --path.")
