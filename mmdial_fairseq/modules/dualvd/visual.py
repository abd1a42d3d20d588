"""The visual module, and the two halves of it that Table 3 tries alone."""

from torch import Tensor
from torch.nn import functional as F

from mmdial_fairseq.modules.dualvd.attention import Gate, QueryProjection, masked_softmax
from mmdial_fairseq.modules.dualvd.neighbours import RelationNeighbours, UnlabelledNeighbours
from mmdial_fairseq.modules.dualvd.view import Evidence, Query, Sizes, View
from mmdial_fairseq.runtime.linear import Linear
from mmdial_fairseq.runtime.precision import at_least_float32


def unit_objects(query: Query) -> Tensor:
    """Each region's vector at length 1, (B, N, D)."""
    objects = at_least_float32(query.inputs["objects"])
    return F.normalize(objects, dim=-1).type_as(query.question)


class ObjectAttention(QueryProjection):
    def weigh(self, query: Query, objects: Tensor) -> Tensor:
        mask = query.inputs["object_mask"].unsqueeze(1)
        return masked_softmax(self(query.question) @ objects.mT, mask)  # Eq. 9


class VisualModule(View):
    """Objects fused with their neighbours in the scene graph."""

    def __init__(self, sizes: Sizes, neighbours: RelationNeighbours | UnlabelledNeighbours) -> None:
        super().__init__()
        self.needs = neighbours.needs | {"objects"}
        self.neighbours = neighbours
        self.object_attention = ObjectAttention(sizes.hidden, sizes.widths["objects"])  # W_s, W_6
        self.gate = Gate(sizes.widths["objects"])  # W_v
        self.project = Linear(2 * sizes.widths["objects"], sizes.hidden)  # W_5

    def forward(self, query: Query) -> Evidence:
        objects = unit_objects(query)
        attention = self.neighbours(query, objects)
        gated = self.gate.over_mixtures(objects, attention["neighbours"])  # Eq. 6, 7
        gamma = self.object_attention.weigh(query, objects)
        pooled = (gamma.unsqueeze(2) @ gated).squeeze(2)  # Eq. 10
        image = self.project(pooled)  # Eq. 8: it is linear and gamma sums to 1, so it can come last
        return Evidence(image, {**attention, "objects": gamma})


class AttendedObjects(View):
    """ObjRep: the objects, averaged under the question's attention."""

    needs = frozenset({"objects"})
    guided = False

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.object_attention = ObjectAttention(sizes.hidden, sizes.widths["objects"])
        self.project = Linear(sizes.widths["objects"], sizes.hidden)

    def forward(self, query: Query) -> Evidence:
        objects = unit_objects(query)
        gamma = self.object_attention.weigh(query, objects)
        return Evidence(self.project(gamma @ objects), {"objects": gamma})


class AveragedNeighbours(View):
    """RelRep: the mean of the relation-aware objects of Eq. 6."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.neighbours = RelationNeighbours(sizes)
        self.needs = self.neighbours.needs | {"objects"}
        self.project = Linear(sizes.widths["objects"], sizes.hidden)

    def forward(self, query: Query) -> Evidence:
        objects = unit_objects(query)
        attention = self.neighbours(query, objects)
        mask = query.inputs["object_mask"].type_as(objects)
        evenly = F.normalize(mask, p=1, dim=-1, eps=1.0)[:, None, None]  # (B, 1, 1, N)
        weights = (evenly @ attention["neighbours"]).squeeze(2)
        return Evidence(self.project(weights @ objects), attention)
