"""Whether torch's private oneDNN operators can be used. Their callers have a public path too."""

import functools

import torch

OPERATORS = {
    "mkldnn": (
        "_convolution_pointwise",
        "_convolution_pointwise_",
        "_is_mkldnn_bf16_supported",
        "_linear_pointwise",
        "_reorder_convolution_weight",
        "_reorder_linear_weight",
    ),
    "onednn": ("qlinear_pointwise", "qlinear_prepack"),
}


@functools.cache
def has_onednn(dtype: torch.dtype = torch.float32) -> bool:
    """True on an x86 CPU that can compute in `dtype`, if torch has all of `OPERATORS`."""
    return (
        torch.backends.mkldnn.is_available()
        and torch.cpu.get_capabilities()["architecture"] == "x86_64"
        and all(
            hasattr(getattr(torch.ops, library), name)
            for library, names in OPERATORS.items()
            for name in names
        )
        and (dtype != torch.bfloat16 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


def cpu_has(instructions: str) -> bool:
    return torch.cpu.get_capabilities().get(instructions, False)
