"""Matrix products at the CPU's full rate."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmdial_fairseq.runtime.cpu import cpu_has, has_onednn

_SMALL = 2**22  # multiply-adds below which setting up a oneDNN kernel costs more than it saves
_TYPICAL_ROWS = 128
_ZERO = 128  # the byte that stands for 0 in int8's activations
_ROUNDED_ZERO = torch.tensor(_ZERO + 0.5)  # casting cuts off, and so rounds after this is added


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, or oneDNN for large float32 products on a CPU with AVX-512.

    MKL leaves AMD's AVX-512 unused, which halves its rate. On other CPUs it is the faster of the
    two, and by half in the backward pass.
    """
    if (
        x.device.type == "cpu"
        and x.dtype == weight.dtype == torch.float32
        and x.numel() * len(weight) > _SMALL
        and cpu_has("avx512_f")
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
    """`nn.Linear` through `linear`, whose weights `pack_weights` can pack for inference."""

    packed: Callable[[Tensor], Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.packed and x.device.type == "cpu" and x.numel() and not torch.is_grad_enabled():
            return self.packed(x)
        return linear(x, self.weight, self.bias)


def pack_weights(model: nn.Module, precision: str) -> None:
    """Pack a CPU model's `Linear` weights as fp32, bf16 or int8. They must not change after."""
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    for layer in model.modules():
        if isinstance(layer, Linear) and layer.weight.device.type == "cpu":
            weight = layer.weight.detach()
            bias = None if layer.bias is None else layer.bias.detach()
            if precision == "int8":
                layer.packed = _packed_int8(weight, bias)
            elif has_onednn(dtype):
                layer.packed = _packed_float(weight, bias, dtype)


def _packed_float(
    weight: Tensor, bias: Tensor | None, dtype: torch.dtype
) -> Callable[[Tensor], Tensor]:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), _TYPICAL_ROWS)
    bias = None if bias is None else bias.to(dtype)
    return lambda x: _product(x.to(dtype), packed, bias)


def _packed_int8(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """Each output's weights get a scale, and so does each row, so no row depends on its batch."""
    # Without VNNI, oneDNN adds pairs of products in 16 bits, which full bytes overflow.
    levels = 63 if has_onednn() and not cpu_has("avx512_vnni") else 127
    scales = weight.abs().amax(1).clamp(min=1e-12) / levels
    dtype = torch.bfloat16 if cpu_has("avx512_bf16") else torch.float32
    multiply = _byte_product((weight / scales[:, None]).round(), scales, dtype)
    bias = None if bias is None else bias.to(dtype)

    def product(x: Tensor) -> Tensor:
        x = x.float()
        # Rounding it to bfloat16 cannot take a code beyond 127.5.
        step = (x.abs().amax(-1, keepdim=True).clamp_(min=1e-12) / 126.5).to(dtype)
        codes = torch.addcdiv(_ROUNDED_ZERO, x, step.float())
        y = multiply(codes.short().byte())  # several times quicker than straight to bytes
        return y.mul_(step) if bias is None else torch.addcmul(bias, y, step, out=y)

    return product


def _byte_product(codes: Tensor, scales: Tensor, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """Multiplies bytes, in which `_ZERO` stands for 0, by the weights `codes * scales`."""
    if not has_onednn():
        weight = codes * scales[:, None]
        return lambda x: F.linear(x.float() - _ZERO, weight).to(dtype)
    zeros = torch.zeros(len(codes), dtype=torch.long)
    offset = -_ZERO * codes.sum(1) * scales  # given a zero point, oneDNN sums these at each call
    output: tuple[Any, ...] = 1.0, 0, dtype, "none", [], ""
    if cpu_has("avx512_f") or cpu_has("avx_vnni"):
        packed = torch.ops.onednn.qlinear_prepack(codes.char(), None)
        multiply = torch.ops.onednn.qlinear_pointwise.default
        return lambda x: multiply(x, 1.0, 0, packed, scales, zeros, offset, *output)

    # With only AVX2, that product packs the weights anew at each call. A 1x1 convolution does not.
    geometry = [1, 1], [0, 0], [1, 1], 1
    kernel = torch.ops.onednn.qconv_prepack(
        codes.char()[..., None, None], scales, 1, 0, *geometry, None
    )
    convolve = torch.ops.onednn.qconv_pointwise.default

    def product(x: Tensor) -> Tensor:
        pixels = x.reshape(1, 1, -1, x.size(-1)).permute(0, 3, 1, 2)
        y = convolve(pixels, 1.0, 0, kernel, scales, zeros, offset, *geometry, *output)
        return y.permute(0, 2, 3, 1).view(*x.shape[:-1], -1)

    return product
