"""CV and FV for a decoder alone: an image stands in the text, where it is first shown.

x_1 f_2 [SEP] x_2 [SEP] x_3 f_4 [SEP], if turn 3 shows the image of turn 2. Nothing here depends on
which turn is the reply, so the input of one reply is the beginning of the next one's. The [SEP]
comes last, because the text model has learned to begin a turn after it.
"""

from collections.abc import Mapping

import torch
from torch.nn import functional as F

from mmdial_fairseq.modules.transformer.embeddings import Marker, VisualProjection, is_present
from mmdial_fairseq.modules.transformer.fusion import (
    CoarseFusion,
    FineFusion,
    Fusion,
    Images,
    Segment,
    Text,
)


class Interleaved(Fusion):
    def __init__(self, widths: Mapping[str, int], width: int) -> None:
        super().__init__(widths, width)
        self.projection = VisualProjection(widths[self.needs[0]], width)
        self.marker = Marker(width)  # by itself, it says that there is no image any more

    def forward(self, text: Text, images: Images) -> list[Segment]:
        values = images.inputs[self.needs[0]]
        values = values if values.dim() == 3 else values[:, None]  # (U, K, F)
        images = images.to_the_oldest()
        is_new = F.pad(images.pictures(values), (0, 1)).diff() != 0  # (B, 1 + J)
        present = images.per_turn(is_present(values))
        present[..., 0] = True
        projected = images.per_turn(self.projection(values) + self.marker.repeated(1))

        count, turns, slots = present.shape
        turn = torch.arange(turns, device=present.device).repeat_interleave(slots)
        age = torch.cat([2 * turn.expand(count, -1) + 1, 2 * text.turn - 1 + text.is_word], 1)
        order = age.argsort(dim=1, descending=True, stable=True)
        vectors = torch.cat([projected.flatten(1, 2), text.vectors], 1)
        mask = torch.cat([(present & is_new[..., None]).flatten(1), text.mask], 1)
        return [Segment(vectors.take_along_dim(order[..., None], 1), mask.gather(1, order))]


class InterleavedFeatures(Interleaved):
    needs = CoarseFusion.needs


class InterleavedObjects(Interleaved):
    needs = FineFusion.needs


# Any other fusion, even a subclass of these, is read as it is.
INTERLEAVED: dict[type[Fusion], type[Fusion]] = {
    CoarseFusion: InterleavedFeatures,
    FineFusion: InterleavedObjects,
}
