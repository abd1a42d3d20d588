"""Encoders and a decoder that embed text as a pretrained model does."""

import torch
from torch import Tensor, nn

from mmdial_fairseq.modules.dropout import Dropout
from mmdial_fairseq.modules.transformer.decoder import Decoder
from mmdial_fairseq.modules.transformer.embeddings import Positions
from mmdial_fairseq.modules.transformer.encoder import EncoderLayer, FusingEncoder
from mmdial_fairseq.modules.transformer.fusion import Fusion, Segment, TurnPositions, always
from mmdial_fairseq.modules.transformer.layers import StackSize
from mmdial_fairseq.modules.transformer.packing import Packing


class PretrainedInput(FusingEncoder):
    """The input of a model that has its own layers and positions. Images start at zero."""

    scale: Tensor  # the size of an entry of the word vectors, since a fusion expects about 1

    def __init__(self, words: nn.Embedding, fusion: Fusion, bos: int, **ids: int) -> None:
        super().__init__(words.embedding_dim, **ids)
        self.words, self.fusion, self.bos = words, fusion, bos
        self.register_buffer("scale", torch.ones(()))
        fusion.join_pretrained()

    def measure_words(self) -> None:
        self.scale.copy_(self.words.weight.detach().std())

    def vectors(self, tokens: Tensor, turn: Tensor) -> Tensor:
        return self.words(tokens) / self.scale

    def transform(self, x: Tensor, packing: Packing) -> Tensor:
        return x * self.scale


class CausalInput(PretrainedInput):
    """That of a decoder alone. No vector tells how far back it is from the reply."""

    def opening(self, tokens: Tensor) -> Segment:
        return always(self.words(tokens.new_full((len(tokens), 1), self.bos)) / self.scale)

    def embed_reply(self, tokens: Tensor) -> Tensor:
        """Rounded as a context's words are, so that the two are equal."""
        return self.words(tokens) / self.scale * self.scale


class EncoderInput(PretrainedInput):
    """That of an encoder, with positions of turns that start at zero."""

    def __init__(self, words: nn.Embedding, fusion: Fusion, bos: int, **ids: int) -> None:
        super().__init__(words, fusion, bos, **ids)
        self.turn_positions = TurnPositions(self.width)
        nn.init.zeros_(self.turn_positions.weight)

    def opening(self, tokens: Tensor) -> Segment:
        """Only an empty context gets one, so that attention has something to attend to."""
        ends = tokens.new_full((len(tokens), 1), self.eos)
        return Segment(self.words(ends) / self.scale, (tokens == self.pad).all(1, keepdim=True))

    def vectors(self, tokens: Tensor, turn: Tensor) -> Tensor:
        return super().vectors(tokens, turn) + self.turn_positions(turn)


class PostNormEncoder(EncoderInput):
    """BERT's, RoBERTa's and BART's encoder, on our packed layers."""

    def __init__(
        self, size: StackSize, words: nn.Embedding, fusion: Fusion, bos: int, **ids: int
    ) -> None:
        super().__init__(words, fusion, bos, **ids)
        self.positions = Positions(size)
        self.input_norm = nn.LayerNorm(size.width)
        self.dropout = Dropout(size.dropout)
        self.layers = nn.ModuleList(EncoderLayer(size) for _ in range(size.layers))

    def opening(self, tokens: Tensor) -> Segment:
        first = tokens.new_full((len(tokens), 1), self.bos)
        return always((self.words(first) + self.positions(torch.zeros_like(first))) / self.scale)

    def vectors(self, tokens: Tensor, turn: Tensor) -> Tensor:
        columns = torch.arange(1, 1 + tokens.size(1), device=tokens.device)
        return super().vectors(tokens, turn) + self.positions(columns) / self.scale

    def transform(self, x: Tensor, packing: Packing) -> Tensor:
        x = self.dropout(self.input_norm(x * self.scale))
        for layer in self.layers:
            x = layer(x, packing)
        return x


class PostNormDecoder(Decoder):
    """BART's, which normalises its input."""

    def __init__(self, size: StackSize, words: nn.Embedding) -> None:
        super().__init__(size, words, size.width, tied=True)
        self.input_norm = nn.LayerNorm(size.width)

    def _embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.dropout(self.input_norm(self.words(tokens) + self.positions(positions)))
