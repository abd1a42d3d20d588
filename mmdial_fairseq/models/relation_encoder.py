"""`relation_encoder`: DualVD's visual relationship encoder."""

from dataclasses import dataclass

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.models import register_model
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.data.relation_dataset import Labels
from mmdial_fairseq.models.base import DialogModel, option
from mmdial_fairseq.modules.relations import LabelEmbedder, RegionEmbedder


@dataclass
class RelationEncoderConfig(FairseqDataclass):
    relation_dim: int = option(512, "width of the embeddings of relations, regions and labels")
    hidden_dim: int = option(512, "width of the visual part's hidden layers")
    embed_dim: int = option(300, "width of the word embeddings")
    dropout: float = option(0.1, "dropout probability in the visual part")


@register_model("relation_encoder", dataclass=RelationEncoderConfig)
class RelationEncoder(DialogModel):
    tasks = ("scene_graph",)
    criterions = ("cross_entropy",)
    needs = ("grids",)
    label_tokens: Tensor
    label_lengths: Tensor

    def __init__(self, cfg: RelationEncoderConfig, metadata: Metadata) -> None:
        super().__init__()
        self.width = cfg.relation_dim
        self.labels = Labels(**metadata.extra)
        self.visual = RegionEmbedder(
            metadata.width("grids"), cfg.hidden_dim, self.width, cfg.dropout
        )
        self.textual = LabelEmbedder(len(metadata.vocabulary), cfg.embed_dim, self.width)
        tokens = [
            torch.tensor(metadata.tokenizer.lookup(label.split()))
            for label in (*self.labels.names, *self.labels.predicates)
        ]
        lengths = torch.tensor([len(label) for label in tokens])
        self.register_buffer("label_tokens", pad_sequence(tokens, True), persistent=False)
        self.register_buffer("label_lengths", lengths, persistent=False)

    def embed_labels(self) -> tuple[Tensor, Tensor]:
        """The unit vectors of `labels.names` and of `labels.predicates`."""
        embedded = self.textual(self.label_tokens, self.label_lengths)
        return embedded[: len(self.labels.names)], embedded[len(self.labels.names) :]

    def forward(
        self, grids: Tensor, boxes: Tensor, pairs: Tensor, counts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The cosine of every region with every name, and of every pair with every predicate."""
        regions, relations = self.visual(grids, boxes, pairs, counts)
        names, predicates = self.embed_labels()
        with torch.autocast(grids.device.type, enabled=False):
            return regions @ names.T, relations @ predicates.T
