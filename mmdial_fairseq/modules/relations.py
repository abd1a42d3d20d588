"""The two halves of DualVD's visual relationship encoder. Both give unit vectors in one space.

Shapes: B images, N regions in all, P pairs of them, L labels, E the embedding's width.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from mmdial_fairseq.modules.transformer.packing import Packing

GEOMETRY_WIDTH = 14


class RegionEmbedder(nn.Module):
    """The visual part: subject, object and union regions to x^s, x^o and x^r."""

    def __init__(self, grid_width: int, hidden: int, width: int, dropout: float) -> None:
        super().__init__()
        # Pooling is linear, so projecting the cells first serves every region and every pair.
        self.cells = nn.Sequential(nn.LayerNorm(grid_width), nn.Linear(grid_width, hidden))
        self.activate = nn.Sequential(nn.GELU(), nn.Dropout(dropout))
        self.entity = nn.Linear(hidden, width)
        self.as_subject = nn.Linear(hidden, hidden)
        self.as_object = nn.Linear(hidden, hidden, bias=False)
        self.as_union = nn.Linear(hidden, hidden, bias=False)
        self.geometry = nn.Sequential(
            nn.Linear(GEOMETRY_WIDTH, hidden), nn.GELU(), nn.Linear(hidden, hidden, bias=False)
        )
        self.relation = nn.Linear(hidden, width)

    def forward(
        self, grids: Tensor, boxes: Tensor, pairs: Tensor, counts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The regions (N, E), which serve as x^s and x^o, and the pairs' x^r (P, E).

        grids: (B, rows, columns, D). boxes: (N, 4), as fractions. pairs: (P, 2), rows of `boxes`
        with the subject first. counts: (B, 2), how many boxes and pairs each image has in turn.
        """
        subjects, objects = pairs.unbind(1)
        cells = self.cells(grids.type_as(self.entity.weight))

        def pool(boxes: Tensor, packing: Packing) -> Tensor:
            return self.activate(pool_boxes(cells, packing.pad(boxes))[packing.row, packing.column])

        regions = pool(boxes, Packing(counts[:, 0]))
        unions = pool(union_boxes(boxes[subjects], boxes[objects]), Packing(counts[:, 1]))
        joined = (
            self.as_subject(regions)[subjects]
            + self.as_object(regions)[objects]
            + self.as_union(unions)
            + self.geometry(_geometry(boxes[subjects], boxes[objects]).type_as(unions))
        )
        entities, relations = self.entity(regions), self.relation(self.activate(joined))
        return normalize(entities.float(), dim=1), normalize(relations.float(), dim=1)


class LabelEmbedder(nn.Module):
    """The textual part: one GRU for the names of subjects, objects and predicates."""

    def __init__(self, words: int, word_width: int, width: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, word_width)
        self.gru = nn.GRU(word_width, width, batch_first=True)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """(L, E) from tokens (L, T), padded on the right."""
        with torch.autocast("cuda", enabled=False):  # it would mean float16, with no loss scaling
            states, _ = self.gru(self.words(tokens))
        last = states[torch.arange(len(tokens), device=tokens.device), lengths - 1]
        return normalize(last.float(), dim=1)


def _geometry(subjects: Tensor, objects: Tensor) -> Tensor:
    """Where the two boxes lie, which a mean over their union no longer tells."""
    (s_start, s_end), (o_start, o_end) = subjects.float().chunk(2, 1), objects.float().chunk(2, 1)
    s_size, o_size = (s_end - s_start).clamp(min=1e-3), (o_end - o_start).clamp(min=1e-3)
    scale = (s_size + o_size) / 2
    overlap = (s_end.minimum(o_end) - s_start.maximum(o_start)).clamp(min=0)
    return torch.cat(
        [
            ((o_start - s_end) / scale).asinh(),  # the gaps, in either direction
            ((s_start - o_end) / scale).asinh(),
            ((o_start + o_end - s_start - s_end) / scale).asinh(),  # centre to centre
            overlap / s_size,
            overlap / o_size,
            s_size.log() / 2,
            o_size.log() / 2,
        ],
        dim=1,
    )


def pool_boxes(grid: Tensor, boxes: Tensor) -> Tensor:
    """The mean of the cells under each box, weighted by how much of each it covers.

    grid: (rows, columns, D). boxes: (N, 4), x1 y1 x2 y2 as fractions of the image. Gives (N, D).
    All three may begin with an axis of images.
    """
    x1, y1, x2, y2 = boxes.float().unbind(-1)
    rows, columns = _coverage(y1, y2, grid.size(-3)), _coverage(x1, x2, grid.size(-2))
    weights = rows.unsqueeze(-1) * columns.unsqueeze(-2)
    return weights.flatten(-2).type_as(grid) @ grid.flatten(-3, -2)


def union_boxes(first: Tensor, second: Tensor) -> Tensor:
    return torch.cat([first[:, :2].minimum(second[:, :2]), first[:, 2:].maximum(second[:, 2:])], 1)


def _coverage(start: Tensor, end: Tensor, cells: int) -> Tensor:
    """(..., cells), each row summing to 1. A box with no extent takes the cell that it is in."""
    start = (start * cells).clamp(0, cells - 1e-3).unsqueeze(-1)
    end = (end * cells).unsqueeze(-1).maximum(start + 1e-3)
    edges = torch.arange(cells, device=start.device)
    overlap = (end.minimum(edges + 1) - start.maximum(edges)).clamp(min=0)
    return overlap / overlap.sum(-1, keepdim=True)
