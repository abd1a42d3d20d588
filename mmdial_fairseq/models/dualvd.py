"""DualVD, and the ablations of its Table 3. An architecture is a choice of views."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from fairseq.models import register_model
from torch import Tensor

from mmdial_fairseq.backbones.post_norm import load_encoder
from mmdial_fairseq.backbones.pretrained import ENCODERS
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import DialogModel, PretrainedConfig, option, size_option
from mmdial_fairseq.models.transformer_config import EncoderConfig, build_encoder
from mmdial_fairseq.modules.dualvd.inputs import DialogInputs, Options, PrefixTree
from mmdial_fairseq.modules.dualvd.late_fusion import LateFusionEncoder, score_options
from mmdial_fairseq.modules.dualvd.neighbours import RelationNeighbours, UnlabelledNeighbours
from mmdial_fairseq.modules.dualvd.semantic import GlobalCaption, LocalCaptions, SemanticModule
from mmdial_fairseq.modules.dualvd.sentences import (
    PooledSentences,
    SentenceEncoder,
    SentenceLSTM,
    TreeLSTM,
    WordEmbedding,
)
from mmdial_fairseq.modules.dualvd.view import Sizes, View
from mmdial_fairseq.modules.dualvd.visual import AttendedObjects, AveragedNeighbours, VisualModule
from mmdial_fairseq.modules.transformer.encoder import FusingEncoder

logger = logging.getLogger(__name__)

GLOVE_WIDTH = 300
LACKING = {
    "objects": "region features. Give them to `mmdial prepare visdial` with --features, name their "
    "set with --feature-set, or choose an architecture that needs none: dualvd_glcap, "
    "dualvd_locap or dualvd_semmod.",
    "boxes": "`relations` or `boxes` in the feature file. Add either, or choose an architecture "
    "that needs neither: dualvd_objrep, dualvd_visnorel, dualvd_glcap, dualvd_locap or "
    "dualvd_semmod.",
    "relations": "`relations` in the feature file. `mmdial extract --relations` makes them.",
}


@dataclass
class DualVDConfig(PretrainedConfig):
    size: str | None = size_option()
    hidden_dim: int = option(512, "width of the LSTMs, and of what they are fused with")
    embed_dim: int | None = option(
        None, "width of the trained word vectors (default: that of DATA's GloVe table, or 300)"
    )
    lstm_layers: int = option(2, "layers in each LSTM")
    dropout: float = option(0.5, "dropout between LSTM layers and before the late fusion")


@register_model("dualvd", dataclass=DualVDConfig)
class DualVD(DialogModel):
    tasks = ("visdial",)
    criterions = ("dualvd_ranking",)
    families = ENCODERS
    sizes: ClassVar = {"small": {"hidden_dim": 192, "lstm_layers": 1}}
    uses_elmo: ClassVar[bool] = True

    @staticmethod
    def views(sizes: Sizes) -> list[View]:
        """A visual and a semantic view, in that order, or one view alone."""
        return [VisualModule(sizes, RelationNeighbours(sizes)), SemanticModule(sizes)]

    def __init__(self, embed: Any, sizes: Sizes) -> None:
        """`embed` is a `WordEmbedding`, or a pretrained encoder."""
        super().__init__()
        views = self.views(sizes)
        self.needs = tuple(sorted({name for view in views for name in view.needs}))
        self.embed = embed
        self.encoder = LateFusionEncoder(sizes, views)
        self.answer_lstm = (
            TreeLSTM(sizes.word, sizes.hidden, sizes.lstm_layers, sizes.dropout)
            if isinstance(embed, WordEmbedding)
            else PooledSentences(sizes.word, sizes.hidden)
        )

    @classmethod
    def build_model(cls, cfg: DualVDConfig, task: Any) -> DualVD:
        metadata = task.metadata
        hidden, layers, dropout = cfg.hidden_dim, cfg.lstm_layers, cfg.dropout
        if hidden < 4 or layers < 1:
            raise InputError("--hidden-dim must be 4 or more, and --lstm-layers 1 or more.")
        embed: WordEmbedding | FusingEncoder
        sentences: Callable[[], SentenceEncoder]
        if metadata.pretrained:
            embed = build_encoder(EncoderConfig(), metadata)
            sentences = partial(PooledSentences, embed.width, hidden)
        else:
            embed = cls._word_embedding(cfg, metadata)
            sentences = partial(SentenceLSTM, embed.width, hidden, layers, dropout)
        widths = _Widths(metadata.widths)
        model = cls(embed, Sizes(hidden, layers, dropout, embed.width, widths, sentences))
        for name in model.needs:
            if name in LACKING and name not in metadata.widths:
                raise _lacking(name)
        if "boxes" in model.needs and "relations" not in metadata.widths:
            logger.info("relations: learned from the boxes' geometry, as the features have none")
        return model

    @classmethod
    def _word_embedding(cls, cfg: DualVDConfig, metadata: Metadata) -> WordEmbedding:
        glove_width = metadata.extra["word_vectors"].get("glove")
        width = cfg.embed_dim or glove_width or GLOVE_WIDTH
        if glove_width not in (None, width):
            raise InputError(f"DATA's GloVe vectors are {glove_width} wide. Leave out --embed-dim.")
        elmo_width = metadata.extra["word_vectors"].get("elmo", 0) if cls.uses_elmo else 0
        return WordEmbedding(len(metadata.vocabulary), width, elmo_width)

    def load_pretrained(self, model: Any) -> None:
        load_encoder(self.embed, model)
        self.encoder.pass_question()

    def max_positions(self) -> tuple[int, int]:
        return 2**31, 2**31

    def start_from(self, arch: str) -> None:
        raise InputError(f"{self.arch} cannot start from a {arch} checkpoint. Use --arch {arch}.")

    def encode_questions(self, inputs: DialogInputs) -> tuple[Tensor, dict[str, Tensor]]:
        """Each question's vector, (Q, H), and the attention weights and gate behind it."""
        return self.encoder(inputs, self.embed)

    def encode_answers(self, answers: PrefixTree) -> Tensor:
        return self.answer_lstm(answers, self.embed)

    def forward(self, inputs: DialogInputs, answers: PrefixTree, options: Options) -> Tensor:
        """The options' scores, (Q, O)."""
        questions, _ = self.encode_questions(inputs)
        return score_options(questions, self.encode_answers(answers), options)


class _Widths(dict[str, int]):
    """Asking for an input that the data lacks tells the user what to do."""

    def __missing__(self, name: str) -> int:
        raise _lacking(name)


def _lacking(name: str) -> InputError:
    return InputError(f"This architecture needs {LACKING[name]}")


@register_model("dualvd_no_elmo", dataclass=DualVDConfig)
class WithoutElmo(DualVD):
    uses_elmo = False


@register_model("dualvd_objrep", dataclass=DualVDConfig)
class ObjRep(DualVD):
    @staticmethod
    def views(sizes: Sizes) -> list[View]:
        return [AttendedObjects(sizes)]


@register_model("dualvd_relrep", dataclass=DualVDConfig)
class RelRep(DualVD):
    @staticmethod
    def views(sizes: Sizes) -> list[View]:
        return [AveragedNeighbours(sizes)]


@register_model("dualvd_visnorel", dataclass=DualVDConfig)
class VisNoRel(DualVD):
    @staticmethod
    def views(sizes: Sizes) -> list[View]:
        return [VisualModule(sizes, UnlabelledNeighbours(sizes))]


@register_model("dualvd_vismod", dataclass=DualVDConfig)
class VisMod(DualVD):
    @staticmethod
    def views(sizes: Sizes) -> list[View]:
        return [VisualModule(sizes, RelationNeighbours(sizes))]


@register_model("dualvd_glcap", dataclass=DualVDConfig)
class GlCap(DualVD):
    @staticmethod
    def views(sizes: Sizes) -> list[View]:
        return [GlobalCaption(sizes)]


@register_model("dualvd_locap", dataclass=DualVDConfig)
class LoCap(DualVD):
    @staticmethod
    def views(sizes: Sizes) -> list[View]:
        return [LocalCaptions(sizes)]


@register_model("dualvd_semmod", dataclass=DualVDConfig)
class SemMod(DualVD):
    @staticmethod
    def views(sizes: Sizes) -> list[View]:
        return [SemanticModule(sizes)]
