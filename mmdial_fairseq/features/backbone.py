"""A pretrained image network, set up for fast inference."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor

from mmdial_fairseq.features.compute import Compute
from mmdial_fairseq.features.vision_encoder import EXPECTED, VisionEncoder, is_from_transformers
from mmdial_fairseq.runtime.hub import loading


class ImageBackbone:
    """Square images to one vector each or, with `grid`, to their last feature map.

    The whole image is scaled to the square: a centre crop would lose half of a film frame.
    """

    def __init__(self, name: str, size: int | None, compute: Compute, *, grid: bool) -> None:
        model: Any
        if is_from_transformers(name):
            model = VisionEncoder(name)
            config = model.data_config
        else:
            with loading(name, EXPECTED):
                model = timm.create_model(_timm_name(name), pretrained=True, num_classes=0)
            config = timm.data.resolve_model_data_config(model)
        self.size: int = size or config["input_size"][-1]
        if self.size != config["input_size"][-1] and hasattr(model, "set_input_size"):
            model.set_input_size(img_size=(self.size, self.size))
        self._model, self._compute, self._grid = compute.ready(model), compute, grid
        self._mean = 255 * torch.tensor(config["mean"], device=compute.device)
        self._std = 255 * torch.tensor(config["std"], device=compute.device)
        self.shape = tuple(self([np.zeros((self.size, self.size, 3), np.uint8)]).shape[1:])

    def pixels(self, image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize((self.size, self.size), Image.Resampling.BILINEAR))

    @torch.inference_mode()
    def __call__(self, pixels: Sequence[np.ndarray]) -> Tensor:
        """(images, width), or (images, rows, columns, width) for a grid, in float32."""
        batch = torch.from_numpy(np.stack(pixels)).to(self._compute.device).float()
        batch = batch.sub_(self._mean).div_(self._std).to(self._compute.dtype)
        batch = batch.permute(0, 3, 1, 2)  # which leaves it channels-last
        if not self._grid:
            return self._model(batch).float()
        if isinstance(self._model, VisionEncoder):
            return self._model.grid(batch).float()
        (last,) = self._model.forward_intermediates(batch, indices=1, intermediates_only=True)
        return last.permute(0, 2, 3, 1).float()


def _timm_name(name: str) -> str:
    if Path(name).is_dir():
        return f"local-dir:{name}"
    return f"hf-hub:{name}" if "/" in name and ":" not in name else name
