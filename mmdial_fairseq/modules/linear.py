"""Matrix products at the CPU's full rate. All use of oneDNN and of int8 is in this file."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmdial_fairseq.modules.precision import has_onednn, resolve_precision

_SMALL = 2**22  # multiply-adds below which setting up a oneDNN kernel costs more than it saves
_TYPICAL_ROWS = 128


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. Large float32 products go to oneDNN, which on AMD is twice as fast as MKL."""
    if (
        x.device.type == "cpu"
        and x.dtype == weight.dtype == torch.float32
        and x.numel() * len(weight) > _SMALL
        and has_onednn()
        and not torch.is_autocast_enabled("cpu")
    ):
        return _OneDnnLinear.apply(x.reshape(-1, x.size(-1)), weight, bias).view(*x.shape[:-1], -1)
    return F.linear(x, weight, bias)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        weight = weight.contiguous()  # a slice of a larger matrix would get a very slow kernel
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad = grad.contiguous()
        for_x, for_weight, for_bias = ctx.needs_input_grad
        return (
            _product(grad, weight.t()) if for_x else None,
            _product(x.t(), grad.t()).t() if for_weight else None,
            grad.sum(0) if for_bias else None,
        )


class Linear(nn.Linear):
    """`nn.Linear` through `linear`, whose weights `freeze` can pack for inference."""

    frozen: Callable[[Tensor], Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.frozen and x.device.type == "cpu" and x.numel() and not torch.is_grad_enabled():
            return self.frozen(x)
        return linear(x, self.weight, self.bias)


def freeze(model: nn.Module, precision: str) -> None:
    """Pack a CPU model's `Linear` weights as fp32, bf16 or int8. They must not change after."""
    for layer in model.modules():
        if isinstance(layer, Linear) and layer.weight.device.type == "cpu" and has_onednn():
            weight = layer.weight.detach()
            bias = None if layer.bias is None else layer.bias.detach()
            if precision == "int8":
                layer.frozen = _packed_int8(weight, bias)
            elif precision == "fp32":
                layer.frozen = _packed_float(weight, bias, torch.float32)
            elif torch.ops.mkldnn._is_mkldnn_bf16_supported():
                layer.frozen = _packed_float(weight, bias, torch.bfloat16)


def _packed_float(
    weight: Tensor, bias: Tensor | None, dtype: torch.dtype
) -> Callable[[Tensor], Tensor]:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), _TYPICAL_ROWS)
    bias = None if bias is None else bias.to(dtype)
    return lambda x: _product(x.to(dtype), packed, bias)


def _packed_int8(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """Weights get a scale for each output; activations get one scale for each call."""
    levels = 127 if torch.cpu._is_vnni_supported() else 63  # older CPUs overflow on full bytes
    scales = weight.abs().amax(1).clamp(min=1e-12) / levels
    packed = torch.ops.onednn.qlinear_prepack((weight / scales[:, None]).round().char(), None)
    zeros = torch.zeros(len(weight), dtype=torch.long)
    dtype = torch.bfloat16 if resolve_precision("auto", weight.device) == "bf16" else torch.float32

    def product(x: Tensor) -> Tensor:
        low, high = (float(bound) for bound in torch.aminmax(x))
        low, high = min(low, 0), max(high, 1e-12)
        scale = (high - low) / 254
        zero = round(-low / scale)
        codes = x.to(torch.float32, copy=True).mul_(1 / scale).add_(zero + 0.5)
        codes = codes.short().byte()  # several times quicker than straight to bytes
        return torch.ops.onednn.qlinear_pointwise(
            codes, scale, zero, packed, scales, zeros, bias, 1.0, 0, dtype, "none", [], ""
        )

    return product
