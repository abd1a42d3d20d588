"""The one encoder of the generators, the backward model and the discriminators."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from mmdial_fairseq.modules.dropout import Dropout
from mmdial_fairseq.modules.transformer.embeddings import Embedding, Marker, Positions
from mmdial_fairseq.modules.transformer.fusion import (
    Fusion,
    Images,
    Segment,
    Text,
    TurnPositions,
    always,
    picture_ids,
)
from mmdial_fairseq.modules.transformer.layers import (
    FeedForward,
    Residual,
    SelfAttention,
    StackSize,
    final_norm,
)
from mmdial_fairseq.modules.transformer.packing import Packing
from mmdial_fairseq.modules.transformer.speakers import Speakers


@dataclass(frozen=True)
class Encoded:
    states: Tensor  # (N, D); each sequence starts with [CLS]
    packing: Packing
    rows: Tensor | None = None  # the sequence that each decoded row reads; by default its own

    def select(self, rows: Tensor) -> Encoded:
        """Repeat or reorder the sequences without copying their states."""
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def padded(self) -> tuple[Tensor, Tensor]:
        """The states (B, S, D) that each decoded row reads, and their mask."""
        states, mask = self.packing.pad(self.states), self.packing.mask
        return (states, mask) if self.rows is None else (states[self.rows], mask[self.rows])


class EncoderLayer(nn.Module):
    def __init__(self, size: StackSize) -> None:
        super().__init__()
        self.attention, self.around_attention = SelfAttention(size), Residual(size)
        self.feed_forward, self.around_feed_forward = FeedForward(size), Residual(size)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        x = self.around_attention(x, self.attention, packing, packing.bias)
        return self.around_feed_forward(x, self.feed_forward)


class ReadoutLayer(EncoderLayer):
    """A last layer of which only [CLS] is read. The other tokens pass through unchanged."""

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        attention, around = self.attention, self.around_attention
        parts = attention.query_key_value(around.norm(x) if around.normalize_before else x)
        queries, keys, values = packing.spread(parts, attention.heads, 3)
        mixed = attention.attend(queries[:, :, :1], keys, values, packing.bias)
        firsts = packing.starts
        states = around(x[firsts], lambda _: attention.output(mixed.flatten(1)))
        return x.index_copy(0, firsts, self.around_feed_forward(states, self.feed_forward))


class FusingEncoder(nn.Module):
    """Embeds the text, fuses it with the images, and packs what is real of the result."""

    image_dropout = 0.0

    def __init__(self, width: int, *, pad: int, eos: int) -> None:
        super().__init__()
        self.width, self.pad, self.eos = width, pad, eos
        self.words: nn.Embedding
        self.fusion: Fusion
        self.speakers: Speakers | None = None

    def forward(
        self,
        src_tokens: Tensor,
        images: dict[str, Tensor] | None = None,
        image_index: Tensor | None = None,
        speakers: Tensor | None = None,
        **_: object,
    ) -> Encoded:
        """`src_tokens` (B, S) holds turns, oldest first, each ended by the end-of-sentence id."""
        if images and self.training and self.image_dropout:
            images = _hide_some(images, self.image_dropout)
        seen = Images(images or {}, src_tokens[:, :0] if image_index is None else image_index)
        opening, text = self.opening(src_tokens), self.embed(src_tokens)
        if self.speakers and speakers is not None:
            who = self.speakers(speakers)
            opening = Segment(opening.vectors + who[:, :1], opening.mask)
            text.vectors = text.vectors + who[:, :1] + who.take_along_dim(text.turn[..., None], 1)
        segments = [opening, *self.fusion(text, seen)]
        vectors, mask = (torch.cat(part, 1) for part in zip(*segments, strict=True))
        x = vectors.flatten(0, 1).index_select(0, mask.flatten().nonzero()[:, 0])
        packing = Packing(mask.sum(1))
        return Encoded(self.transform(x, packing), packing)

    def embed(self, tokens: Tensor) -> Text:
        mask, ends = tokens != self.pad, tokens == self.eos
        turn = ends.flip(1).cumsum(1).flip(1)
        return Text(self.vectors(tokens, turn), mask, mask & ~ends, turn)

    def opening(self, tokens: Tensor) -> Segment:
        """[CLS]"""
        raise NotImplementedError

    def vectors(self, tokens: Tensor, turn: Tensor) -> Tensor:
        """(B, S, D), with positions added, and with entries of about unit size."""
        raise NotImplementedError

    def transform(self, x: Tensor, packing: Packing) -> Tensor:
        raise NotImplementedError


def _hide_some(images: dict[str, Tensor], share: float) -> dict[str, Tensor]:
    """Make images missing, so that the model cannot lean on knowing each by heart."""
    ids = picture_ids(next(iter(images.values())))
    kept = (torch.rand(len(ids), device=ids.device) >= share)[ids]
    return {name: x * kept.view(-1, *[1] * (x.dim() - 1)) for name, x in images.items()}


class Encoder(FusingEncoder):
    def __init__(self, size: StackSize, words: Embedding, fusion: Fusion, *, pad: int, eos: int):
        super().__init__(size.width, pad=pad, eos=eos)
        self.words = words
        self.token_positions = Positions(size)
        self.turn_positions = TurnPositions(size.width)
        self.start, self.separator = Marker(size.width), Marker(size.width)  # [CLS], [SEP]
        self.fusion = fusion
        self.dropout = Dropout(size.dropout)
        self.layers = nn.ModuleList(EncoderLayer(size) for _ in range(size.layers))
        self.norm = final_norm(size)

    def opening(self, tokens: Tensor) -> Segment:
        return always(self.start.repeated(len(tokens)))

    def vectors(self, tokens: Tensor, turn: Tensor) -> Tensor:
        ends, columns = tokens == self.eos, torch.arange(tokens.size(1), device=tokens.device)
        next_start = torch.where(ends, columns + 1, 0).cummax(1).values
        position = columns - nn.functional.pad(next_start, (1, -1))  # within the turn
        vectors = torch.where(ends[..., None], self.separator.repeated(1), self.words(tokens))
        return vectors + self.token_positions(position) + self.turn_positions(turn)

    def transform(self, x: Tensor, packing: Packing) -> Tensor:
        x = self.dropout(x)
        for layer in self.layers:
            x = layer(x, packing)
        return self.norm(x)
