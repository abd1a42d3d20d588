"""How much each region attends to each other one: beta of the graph convolution, (B, R, N, N)."""

import math

import torch
from torch import Tensor, nn

from mmdial_fairseq.modules.dualvd.attention import QueryProjection, masked_softmax
from mmdial_fairseq.modules.dualvd.inputs import DialogInputs
from mmdial_fairseq.modules.dualvd.view import Query, Sizes
from mmdial_fairseq.runtime.linear import Linear
from mmdial_fairseq.runtime.precision import at_least_float32


class GivenRelations(nn.Module):
    """The relation embeddings of the feature file."""

    needs = frozenset({"relations"})

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, inputs: DialogInputs) -> Tensor:
        return inputs["relations"]


class BoxRelations(nn.Module):
    """A learned embedding of where one box lies from another, and of their relative size."""

    needs = frozenset({"boxes"})

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.embed = Linear(4, width)

    def forward(self, inputs: DialogInputs) -> Tensor:
        start, end = at_least_float32(inputs["boxes"]).chunk(2, dim=-1)
        centre, size = (start + end) / 2, (end - start).clamp(min=1e-3)
        offset = (centre.unsqueeze(1) - centre.unsqueeze(2)) / size.unsqueeze(2)
        scale = size.log().unsqueeze(1) - size.log().unsqueeze(2)
        geometry = torch.cat([offset.asinh(), scale], dim=-1)  # (B, N, N, 4)
        return self.embed(geometry.type_as(self.embed.weight)).relu()


class RelationNeighbours(nn.Module):
    """Question-guided relation attention, and the attention of the graph convolution."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        given = sizes.widths.get("relations")
        self.relations = GivenRelations(given) if given else BoxRelations(sizes.hidden)
        self.needs = self.relations.needs
        self.widths = [sizes.widths["objects"], self.relations.width]
        self.project_guide = Linear(sizes.hidden, sizes.hidden // 4)  # W_2
        self.relation_attention = QueryProjection(
            sizes.hidden // 4, self.relations.width
        )  # W_rho, W_3
        self.neighbour_attention = QueryProjection(sizes.hidden, sum(self.widths))  # W_g, W_4

    def forward(self, query: Query, objects: Tensor) -> dict[str, Tensor]:
        mask = query.inputs["object_mask"][:, None, None]
        for_alpha = self.relation_attention(self.project_guide(query.guide))
        for_objects, for_beta = self.neighbour_attention(query.guide).split(self.widths, dim=-1)
        # Both attentions read the relations, by far the largest input, in one product.
        relations = self.relations(query.inputs).type_as(for_alpha)  # (B, N, N, width)
        scores = torch.cat([for_alpha, for_beta], dim=1) @ relations.flatten(1, 2).mT
        alpha_scores, beta_scores = scores.unflatten(2, relations.shape[1:3]).chunk(2, dim=1)
        alpha = masked_softmax(alpha_scores, mask)  # Eq. 3
        attended = alpha * beta_scores  # Eq. 4, already scored for Eq. 5
        beta = masked_softmax((for_objects @ objects.mT).unsqueeze(2) + attended, mask)  # Eq. 5
        return {"relations": alpha, "neighbours": beta}


class UnlabelledNeighbours(nn.Module):
    """VisNoRel's edges: self-attention among the regions, on channels that the question gates."""

    needs: frozenset[str] = frozenset()

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.channels = Linear(sizes.hidden, sizes.hidden // 4)
        self.subject = Linear(sizes.widths["objects"], sizes.hidden // 4)
        self.neighbour = Linear(sizes.widths["objects"], sizes.hidden // 4, bias=False)

    def forward(self, query: Query, objects: Tensor) -> dict[str, Tensor]:
        channels = self.channels(query.guide).sigmoid()
        subjects = channels.unsqueeze(2) * self.subject(objects).unsqueeze(1)
        scores = subjects @ self.neighbour(objects).unsqueeze(1).mT / math.sqrt(subjects.shape[-1])
        return {"neighbours": masked_softmax(scores, query.inputs["object_mask"][:, None, None])}
