"""How text and images become the encoder's input: all that differs between NV, CV and FV.

To fuse them in a new way, subclass `Fusion`. Shapes: U distinct images in the batch, J turns of
context, K objects an image.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from mmdial_fairseq.modules.transformer.embeddings import (
    Embedding,
    Marker,
    VisualProjection,
    is_present,
)

MAX_TURNS = 128  # earlier turns share the last position
# At the learning rates that pretrained layers can bear, a new projection would barely move.
VISUAL_GAIN = 10.0


class Segment(NamedTuple):
    """A stretch of the input. Positions are already added, so the order of segments is free."""

    vectors: Tensor  # (B, L, D)
    mask: Tensor  # (B, L), False where there is nothing


@dataclass
class Text:
    vectors: Tensor  # (B, S, D): words and [SEP], with token and turn positions
    mask: Tensor  # (B, S)
    is_word: Tensor  # (B, S), False at [SEP]
    turn: Tensor  # (B, S), counted back from the reply: the last turn of the context is 1


@dataclass
class Images:
    inputs: Mapping[str, Tensor]  # "features" (U, F), "objects" (U, K, F), "boxes" (U, K, 4)
    index: Tensor  # (B, 1 + J): the image of the reply, then of each turn back; -1 for no turn

    def per_turn(self, values: Tensor) -> Tensor:
        """(U, ...) -> (B, 1 + J, ...), with zeros where there is no turn."""
        padded = torch.cat([torch.zeros_like(values[:1]), values])
        return padded.index_select(0, self.index.flatten() + 1).unflatten(0, self.index.shape)

    def pictures(self, values: Tensor) -> Tensor:
        """(B, 1 + J): equal for turns in a row that have equal `values`, and 0 for no image."""
        return self.per_turn((picture_ids(values) + 1) * is_present(values.flatten(1)))

    def to_the_oldest(self) -> Images:
        """Without the turns before any row's oldest image. In VisDial, only the reply has one."""
        return Images(self.inputs, self.index[:, : int((self.index >= 0).sum(1).max())])


def picture_ids(values: Tensor) -> Tensor:
    """(U, ...) -> (U,): counts from 0, and stays the same while turns in a row show one picture."""
    return values.unique_consecutive(dim=0, return_inverse=True)[1]


class TurnPositions(Embedding):
    def __init__(self, width: int) -> None:
        super().__init__(MAX_TURNS, width)

    def forward(self, turn: Tensor) -> Tensor:
        return super().forward(turn.clamp(max=MAX_TURNS - 1))


def always(vectors: Tensor) -> Segment:
    return Segment(vectors, vectors.new_ones(vectors.shape[:2], dtype=torch.bool))


class Fusion(nn.Module):
    """Section 4.1, text alone: x_1 [SEP] ... x_j [SEP]. The encoder puts [CLS] before it."""

    needs: ClassVar[tuple[str, ...]] = ()

    def __init__(self, widths: Mapping[str, int], width: int) -> None:
        """`widths` has the size of each input in `needs`; `width` is the model's."""
        super().__init__()

    def join_pretrained(self) -> None:
        """Called on a new fusion whose model has learned from text already."""
        for part in self.modules():
            if isinstance(part, VisualProjection):
                part.start_at_zero(VISUAL_GAIN)

    def forward(self, text: Text, images: Images) -> list[Segment]:
        return [Segment(text.vectors, text.mask)]


class CoarseFusion(Fusion):
    """Section 4.2: h_1 [SEP] ... h_j [SEP] f_{j+1} [SEP]"""

    needs = ("features",)

    def __init__(self, widths: Mapping[str, int], width: int) -> None:
        super().__init__(widths, width)
        self.feature_projection = VisualProjection(widths["features"], width)
        self.current_position = Marker(width)
        self.closing_separator = Marker(width)

    def forward(self, text: Text, images: Images) -> list[Segment]:
        features = images.inputs["features"]
        projected = images.per_turn(self.feature_projection(features))  # (B, 1 + J, D)
        present = images.per_turn(is_present(features))  # (B, 1 + J)
        count, turns, _ = projected.shape
        rows = torch.arange(count, device=projected.device)[:, None] * turns + text.turn
        own_image = nn.functional.embedding(rows, projected.flatten(0, 1))  # (B, S, D)
        if (gain := self.feature_projection.gain) is not None:
            own_image = own_image / gain  # so that it cannot drown out pretrained words
        return [
            Segment(text.vectors + own_image * text.is_word[..., None], text.mask),  # Eq. 3, 4
            Segment(projected[:, :1] + self.current_position.repeated(count), present[:, :1]),
            always(self.closing_separator.repeated(count)),
        ]


class FineFusion(Fusion):
    """Section 4.3: O_1 ... O_{j+1} [EOI] x_1 [SEP] ... x_j [SEP]"""

    needs = ("objects",)

    def __init__(self, widths: Mapping[str, int], width: int) -> None:
        super().__init__(widths, width)
        self.object_projection = VisualProjection(widths["objects"], width)
        self.image_positions = TurnPositions(width)
        self.end_of_images = Marker(width)
        self.reads_repeats = True

    def join_pretrained(self) -> None:
        """An image that turns in a row show is read once, at the latest of them."""
        super().join_pretrained()
        self.reads_repeats = False

    def forward(self, text: Text, images: Images) -> list[Segment]:
        objects = images.inputs["objects"]
        images = images.to_the_oldest()
        projected = images.per_turn(self.object_projection(objects))  # (B, 1 + J, K, D)
        present = images.per_turn(is_present(objects))  # (B, 1 + J, K)
        if not self.reads_repeats:
            present[:, 1:] &= images.pictures(objects).diff()[..., None] != 0
        positions = self.image_positions(torch.arange(projected.size(1), device=projected.device))
        return [
            Segment((projected + positions[:, None]).flatten(1, 2), present.flatten(1)),
            always(self.end_of_images.repeated(len(projected))),
            Segment(text.vectors, text.mask),
        ]
