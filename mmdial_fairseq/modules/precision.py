"""`--precision`: which number format the matrix products use."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.modules.onednn import cpu_has

PRECISIONS = ("auto", "fp32", "bf16", "int8")


def resolve_precision(precision: str, device: torch.device) -> str:
    """Turn `auto` into bf16 where the hardware has it, and into fp32 elsewhere."""
    if precision not in PRECISIONS:
        raise InputError(f"--precision {precision}: choose one of {', '.join(PRECISIONS)}.")
    if precision == "int8" and device.type != "cpu":
        raise InputError("--precision int8 runs on CPUs. Add --cpu, or leave it out.")
    if precision != "auto":
        return precision
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp32"
    return "bf16" if cpu_has("avx512_bf16") else "fp32"


def autocast(precision: str, device: torch.device) -> AbstractContextManager[object]:
    """The context in which to run a model. Its weights stay as they are.

    Between its products, int8 computes as `auto` does.
    """
    if resolve_precision("auto" if precision == "int8" else precision, device) == "bf16":
        return torch.autocast(device.type, torch.bfloat16)
    return nullcontext()


def at_least_float32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device
