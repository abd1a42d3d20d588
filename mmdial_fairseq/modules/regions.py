"""The part of a feature map that lies under a box."""

import torch
from torch import Tensor


def pool_boxes(grid: Tensor, boxes: Tensor) -> Tensor:
    """The mean of the cells under each box, weighted by how much of each it covers.

    grid: (rows, columns, D). boxes: (N, 4), x1 y1 x2 y2 as fractions of the image. Gives (N, D).
    """
    x1, y1, x2, y2 = boxes.float().unbind(-1)
    rows, columns = _coverage(y1, y2, grid.shape[0]), _coverage(x1, x2, grid.shape[1])
    weights = rows.unsqueeze(2) * columns.unsqueeze(1)
    return weights.flatten(1).type_as(grid) @ grid.flatten(0, 1)


def union_boxes(first: Tensor, second: Tensor) -> Tensor:
    return torch.cat([first[:, :2].minimum(second[:, :2]), first[:, 2:].maximum(second[:, 2:])], 1)


def _coverage(start: Tensor, end: Tensor, cells: int) -> Tensor:
    """(N, cells), each row summing to 1. A box with no extent takes the cell that it is in."""
    start = (start * cells).clamp(0, cells - 1e-3).unsqueeze(1)
    end = (end * cells).unsqueeze(1).maximum(start + 1e-3)
    edges = torch.arange(cells, device=start.device)
    overlap = (end.minimum(edges + 1) - start.maximum(edges)).clamp(min=0)
    return overlap / overlap.sum(1, keepdim=True)
