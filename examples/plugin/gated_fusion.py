"""A new way to fuse images: the reply's image scales each word of the context.

fairseq-train DATA --user-dir examples/plugin --task openvidial --arch gated_visual ...
"""

from collections.abc import Mapping

from fairseq.models import register_model

from mmdial_fairseq.models.generators import Generator
from mmdial_fairseq.models.transformer_config import EncoderDecoderConfig
from mmdial_fairseq.modules.transformer.embeddings import VisualProjection
from mmdial_fairseq.modules.transformer.fusion import Fusion, Images, Segment, Text


class GatedFusion(Fusion):
    needs = ("features",)  # the task reads these, and the checkpoint remembers their size

    def __init__(self, widths: Mapping[str, int], width: int) -> None:
        super().__init__(widths, width)
        self.projection = VisualProjection(widths["features"], width)

    def forward(self, text: Text, images: Images) -> list[Segment]:
        seen = images.per_turn(self.projection(images.inputs["features"]))  # (B, 1 + J, D)
        gate = 2 * seen[:, :1].sigmoid()  # 1 where the reply has no image
        return [Segment(text.vectors * gate, text.mask)]


@register_model("gated_visual", dataclass=EncoderDecoderConfig)
class GatedVisual(Generator):
    fusion = GatedFusion
