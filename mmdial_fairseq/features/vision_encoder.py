"""A vision encoder of `transformers`, alone or inside a vision-language model."""

import inspect
import math
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reading import read_json
from mmdial_fairseq.runtime.hub import from_hub, loading, model_from_hub

EXPECTED = "a timm model, such as resnet50.a1_in1k, or a Hugging Face vision encoder"


def is_from_transformers(name: str) -> bool:
    """timm's repositories have a config.json too, but it names no `model_type`."""
    if not Path(name).is_dir() and ("/" not in name or ":" in name):
        return False
    from huggingface_hub import hf_hub_download

    with loading(name, EXPECTED):
        local = Path(name, "config.json")
        config = read_json(local if local.exists() else Path(hf_hub_download(name, local.name)))
    return "model_type" in config and "architecture" not in config


class VisionEncoder(nn.Module):
    """Its vectors are those that the model compares with text, or hands to its language model."""

    def __init__(self, name: str) -> None:
        super().__init__()
        model = model_from_hub("AutoModel", name, EXPECTED)
        self.tower = getattr(model, "vision_model", model)
        self.connector = getattr(model, "connector", nn.Identity())  # SmolVLM's
        self.projection = getattr(model, "visual_projection", nn.Identity())  # CLIP's
        self._contrastive = hasattr(model, "get_text_features")
        accepted = inspect.signature(self.tower.forward).parameters
        if next(iter(accepted)) != "pixel_values" or "decoder_input_ids" in accepted:
            raise InputError(f"{name} is a {model.config.model_type} model. Expected {EXPECTED}.")
        self._options = {key: True for key in accepted if key == "interpolate_pos_encoding"}
        processor = from_hub("AutoImageProcessor", name, EXPECTED)
        size = getattr(self.tower.config, "image_size", 224)
        self.data_config = {
            "input_size": (size,),
            "mean": processor.image_mean,
            "std": processor.image_std,
        }

    def forward(self, images: Tensor) -> Tensor:
        if self._contrastive:
            return self.projection(self._run(images).pooler_output)
        return self.grid(images).mean((1, 2))

    def grid(self, images: Tensor) -> Tensor:
        """(images, rows, columns, width)"""
        states = self.connector(self._run(images).last_hidden_state)
        if states.dim() == 4:
            return states.permute(0, 2, 3, 1)
        side = math.isqrt(states.size(1))
        return states[:, -side * side :].unflatten(1, (side, side))  # after any [CLS]

    def _run(self, images: Tensor) -> Any:
        return self.tower(images, **self._options)
