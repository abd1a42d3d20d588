"""`--precision`: which number format the matrix products use."""

import logging
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.runtime.cpu import cpu_has
from mmdial_fairseq.runtime.linear import pack_weights

logger = logging.getLogger(__name__)

PRECISIONS = ("auto", "fp32", "bf16", "int8")


class Precision:
    """How a task runs its models. fairseq's --fp16 and --amp take the place of --precision."""

    def __init__(self, requested: str, *, amp: bool = False) -> None:
        self.requested, self.amp = requested, amp
        self._announced = False

    def autocast(self, model: nn.Module) -> AbstractContextManager[object]:
        chosen, device = self._choose(model), device_of(model)
        if self.amp and model.training and device.type == "cuda":
            return torch.autocast("cuda")
        return autocast(chosen, device)

    def pack(self, model: nn.Module) -> None:
        """Ready a model that will not be trained any further."""
        model.eval()  # returns None once fairseq-generate has prepared the model
        chosen = self._choose(model)
        if next(model.parameters()).dtype == torch.float32:
            pack_weights(model, chosen)

    def _choose(self, model: nn.Module) -> str:
        weight = next(model.parameters())
        if weight.dtype != torch.float32 or self.amp:
            if self.requested != "auto":
                raise InputError("Give either --precision or fairseq's --fp16 or --amp, not both.")
            return "fp32"
        chosen = resolve_precision(self.requested, weight.device)
        if not self._announced:
            logger.info(
                f"precision: {chosen} on {weight.device.type} (--precision {self.requested})"
            )
            self._announced = True
        return chosen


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
