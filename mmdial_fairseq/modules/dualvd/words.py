"""Word embeddings: a trained GloVe vector joined with a projected, frozen ELMo vector."""

import torch
from torch import Tensor, nn

from mmdial_fairseq.modules.linear import Linear


class WordEmbedding(nn.Module):
    elmo: Tensor

    def __init__(self, words: int, width: int, elmo_width: int = 0) -> None:
        super().__init__()
        self.trained = nn.Embedding(words, width)
        self.project_elmo = Linear(elmo_width, width) if elmo_width else None
        self.register_buffer("elmo", torch.zeros(words, elmo_width))
        self.width = 2 * width if elmo_width else width

    @torch.no_grad()
    def start_from(self, glove: Tensor | None, elmo: Tensor | None) -> None:
        """Take tables in which a word that has no vector has a row of NaN."""
        if glove is not None:
            known = ~glove.isnan()
            self.trained.weight.copy_(glove.where(known, self.trained.weight * glove[known].std()))
        if elmo is not None and self.project_elmo is not None:
            self.elmo.copy_(elmo.nan_to_num())

    def forward(self, tokens: Tensor) -> Tensor:
        words = self.trained(tokens)
        if self.project_elmo is not None:
            words = torch.cat([words, self.project_elmo(self.elmo[tokens]).type_as(words)], dim=-1)
        return words
