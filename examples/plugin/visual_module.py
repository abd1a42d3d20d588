"""A new visual module for DualVD: the question scales each object's channels; the largest wins.

Train it with `--user-dir examples/plugin --task visdial --arch dualvd_strongest`.
"""

from fairseq.models import register_model
from torch import nn

from mmdial_fairseq.models.dualvd import DualVD, DualVDConfig
from mmdial_fairseq.modules.dualvd.semantic import SemanticModule
from mmdial_fairseq.modules.dualvd.view import Evidence, Query, Sizes, View
from mmdial_fairseq.modules.dualvd.visual import unit_objects


class StrongestObject(View):
    needs = frozenset({"objects"})  # the task loads what is named here, and nothing else

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.project = nn.Linear(sizes.widths["objects"], sizes.hidden)
        self.modulate = nn.Linear(sizes.hidden, 2 * sizes.hidden)

    def forward(self, query: Query) -> Evidence:
        objects = self.project(unit_objects(query)).unsqueeze(1)  # (dialogs, 1, regions, hidden)
        scale, shift = self.modulate(query.guide).unsqueeze(2).chunk(2, dim=-1)
        real = query.inputs["object_mask"][:, None, :, None]
        responses = (objects * (1 + scale) + shift).relu() * real
        return Evidence(responses.amax(dim=2))  # (dialogs, questions, hidden)


@register_model("dualvd_strongest", dataclass=DualVDConfig)
class StrongestDualVD(DualVD):
    @staticmethod
    def views(sizes: Sizes) -> list[View]:
        return [StrongestObject(sizes), SemanticModule(sizes)]
