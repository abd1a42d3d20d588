"""Vectors for words, positions, markers and images. All start with entries of about unit size."""

import math

import torch
from torch import Tensor, nn

from mmdial_fairseq.modules.transformer.layers import StackSize
from mmdial_fairseq.runtime.linear import Linear


class Embedding(nn.Embedding):
    """Small weights scaled up by the root of the width, so that an output layer can share them."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=self.embedding_dim**-0.5)

    def forward(self, ids: Tensor) -> Tensor:
        return super().forward(ids) * self.embedding_dim**0.5


class Marker(Embedding):
    """A vector such as [CLS]. The model owns it, so that any dictionary will do."""

    def __init__(self, width: int) -> None:
        super().__init__(1, width)

    def repeated(self, count: int) -> Tensor:
        """(count, 1, D)"""
        return (self.weight * self.embedding_dim**0.5).expand(count, 1, -1)


class Positions(nn.Module):
    """Sinusoidal or learned. Positions beyond the last share its vector."""

    table: Tensor

    def __init__(self, size: StackSize) -> None:
        super().__init__()
        if size.learned_positions:
            self.table = nn.Parameter(
                torch.randn(size.max_positions, size.width) * size.width**-0.5
            )
        else:
            half = -(-size.width // 2)
            rates = torch.exp(torch.arange(half) * -math.log(10_000) / max(half - 1, 1))
            angles = (torch.arange(size.max_positions)[:, None] + 2) * rates  # fairseq starts at 2
            table = torch.cat([angles.sin(), angles.cos()], 1)[:, : size.width]
            self.register_buffer("table", table, persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        return nn.functional.embedding(positions.clamp(max=len(self.table) - 1), self.table)


class VisualProjection(nn.Module):
    """Normalises visual features and brings them to the model's width. Zeros stay zeros."""

    gain: Tensor | None

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.projection = Linear(features, width, bias=False)
        nn.init.normal_(self.projection.weight, std=features**-0.5)
        self.register_buffer("gain", None)

    def start_at_zero(self, gain: float) -> None:
        """The output is multiplied by `gain`, so under Adam it learns that many times as fast."""
        nn.init.zeros_(self.projection.weight)
        self.gain = torch.tensor(gain)

    def forward(self, features: Tensor) -> Tensor:
        features = features.float()
        norm = torch.linalg.vector_norm(features, dim=-1, keepdim=True).clamp(min=1e-20)
        unit = features * (features.size(-1) ** 0.5 / norm)
        projected = self.projection(unit.to(self.projection.weight.dtype))
        return projected if self.gain is None else projected * self.gain


def is_present(features: Tensor) -> Tensor:
    """False for the all-zero vectors that stand for a missing image or object."""
    return (features.amax(-1) > 0) | (features.amin(-1) < 0)
