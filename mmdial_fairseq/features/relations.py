"""Using a trained relation encoder: embedding pairs of regions, and reading them back."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mmdial_fairseq.checkpoint.loading import load_checkpoint
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.features.settings import RegionSettings
from mmdial_fairseq.runtime.precision import device_of


class Relations:
    """A `relation_encoder` checkpoint. It is small beside a detector, and runs in float32."""

    def __init__(self, checkpoint: str | Path, *, cpu: bool = False) -> None:
        self._path = checkpoint
        (self._model, *_), _ = load_checkpoint(
            checkpoint, task="scene_graph", cpu=cpu, precision="fp32"
        )
        self.width: int = self._model.width
        self.grids = self._model.metadata.extractors["grids"]

    @torch.inference_mode()
    def embed(self, grid: Tensor, boxes: Tensor) -> Tensor:
        """(N, N, width), subject first, for the N boxes of one image."""
        device = device_of(self._model)
        regions = torch.arange(len(boxes), device=device)
        pairs = torch.cartesian_prod(regions, regions)
        counts = torch.tensor([[len(boxes), len(pairs)]], device=device)
        _, relations = self._model.visual(grid[None].to(device), boxes.to(device), pairs, counts)
        return relations.view(len(boxes), len(boxes), self.width).to(boxes.device)

    @torch.inference_mode()
    def predicates(self, relations: np.ndarray) -> np.ndarray:
        """The nearest predicate to each vector along the last axis, and "" for padding."""
        _, embedded = self._model.embed_labels()
        nearest = (relations.astype(np.float32) @ embedded.cpu().numpy().T).argmax(-1)
        return np.where(relations.any(-1), np.array(self._model.labels.predicates)[nearest], "")

    def digest(self) -> str:
        """Of the weights: a path such as checkpoint_best.pt holds others as training goes on."""
        weights = torch.nn.utils.parameters_to_vector(self._model.visual.parameters())
        return hashlib.sha256(weights.detach().cpu().numpy().tobytes()).hexdigest()[:16]

    def check_digest(self, expected: str | None) -> None:
        if self.digest() != expected:
            raise InputError(
                f"{self._path} is not the relation encoder that made the training features. "
                "Name the one that did, with --relation-encoder."
            )


def with_relations(
    settings: RegionSettings, checkpoint: Path, backbone: str | None, grid_size: int | None
) -> RegionSettings:
    """The encoder reads the feature maps that it was trained on, so it decides the backbone."""
    relations = Relations(checkpoint, cpu=True)
    name, size = relations.grids["name"], relations.grids["size"]
    if (backbone or name, grid_size or size) != (name, size):
        raise InputError(
            f"{checkpoint} was trained on --backbone {name} --grid-size {size}. "
            "Leave those flags out."
        )
    path, digest = str(checkpoint.resolve()), relations.digest()
    return replace(settings, backbone=name, grid_size=size, relations=path, relations_digest=digest)
