"""Residual blocks for inference on a CPU, in whichever network they are found.

A convolution, its batch norm, the shortcut and the ReLU become one oneDNN call on weights
that are already in its layout. In bfloat16 the separate steps take as long as half the products.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

_BLOCKS = ("timm.models.resnet", "torchvision.models.resnet")
_PLAIN_PARTS = (nn.Conv2d, nn.ReLU, nn.Identity, nn.Sequential)


def fuse_blocks(network: nn.Module) -> None:
    """Replace every plain block. Those with attention, blurring or other norms stay as they are."""
    for name, child in network.named_children():
        if _is_plain_block(child):
            setattr(network, name, _Block(child))
        else:
            fuse_blocks(child)


def _is_plain_block(module: nn.Module) -> bool:
    kind = type(module)
    return (
        kind.__module__ in _BLOCKS
        and kind.__name__ in ("BasicBlock", "Bottleneck")
        and all(
            part is module
            or type(part) in _PLAIN_PARTS
            or type(part).__name__.endswith("BatchNorm2d")
            for part in module.modules()
        )
    )


class _Block(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        *first, self.last = (
            _Convolution(getattr(block, f"conv{i}"), getattr(block, f"bn{i}"), "relu")
            for i in range(1, 4 if hasattr(block, "conv3") else 3)
        )
        self.first = nn.Sequential(*first)
        self.shortcut: nn.Module = nn.Identity()
        if block.downsample is not None:
            convolution, norm = list(block.downsample)[-2:]
            self.shortcut = _Convolution(convolution, norm, "none")

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.first(x), self.shortcut(x))


class _Convolution(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, convolution: Any, norm: Any, activation: str) -> None:
        super().__init__()
        statistics = norm.running_mean, norm.running_var, getattr(norm, "eps", 1e-5)
        weight, bias = fuse_conv_bn_weights(
            convolution.weight, convolution.bias, *statistics, norm.weight, norm.bias
        )
        self.register_buffer("weight", weight.detach())
        self.register_buffer("bias", bias.detach())
        self._geometry = [
            getattr(convolution, key) for key in ("padding", "stride", "dilation", "groups")
        ]
        self._activation = activation
        self._packed, self._packed_for = self.weight, torch.Size()

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """With a shortcut, the result is written over it."""
        mkldnn = torch.ops.mkldnn
        if x.shape != self._packed_for:  # the best layout depends on the input's shape
            self._packed = mkldnn._reorder_convolution_weight(self.weight, *self._geometry, x.shape)
            self._packed_for = x.shape
        arguments = x, self._packed, self.bias, *self._geometry
        if shortcut is None:
            return mkldnn._convolution_pointwise(*arguments, self._activation, [], "")
        return mkldnn._convolution_pointwise_.binary(
            shortcut, *arguments, "add", None, self._activation, [], ""
        )
