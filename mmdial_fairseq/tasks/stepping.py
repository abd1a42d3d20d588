"""How a task runs its models: in which precision, and with which optimizer kernel."""

import logging
from contextlib import AbstractContextManager
from typing import Any

import torch
from fairseq.optim.amp_optimizer import AMPOptimizer
from fairseq.tasks import FairseqTask
from omegaconf import DictConfig
from torch import nn

from mmdial_fairseq.compat.adam import fuse_adam
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.modules import precision
from mmdial_fairseq.modules.linear import freeze
from mmdial_fairseq.modules.memory import keep_freed_memory

logger = logging.getLogger(__name__)


class SteppingTask(FairseqTask):
    def __init__(self, cfg: Any, **kwargs: Any) -> None:
        super().__init__(cfg, **kwargs)
        keep_freed_memory()
        self.run: DictConfig | None = None  # the whole config, in fairseq-train
        self._announced = False

    def precision_of(self, model: nn.Module) -> str:
        """fp32, bf16 or int8; fp32 also when fairseq's --fp16 or --amp is in charge."""
        weight = next(model.parameters())
        if weight.dtype != torch.float32 or (self.run and self.run.common.amp):
            if self.cfg.precision != "auto":
                raise InputError("Give either --precision or fairseq's --fp16 or --amp, not both.")
            return "fp32"
        chosen = precision.resolve_precision(self.cfg.precision, weight.device)
        if not self._announced:
            logger.info(
                f"precision: {chosen} on {weight.device.type} (--precision {self.cfg.precision})"
            )
            self._announced = True
        return chosen

    def autocast(self, model: nn.Module) -> AbstractContextManager[object]:
        return precision.autocast(self.precision_of(model), precision.device_of(model))

    def freeze(self, model: nn.Module) -> None:
        """Ready a model that will not be trained any further."""
        model.eval()  # returns None once fairseq-generate has prepared the model
        chosen = self.precision_of(model)
        if next(model.parameters()).dtype == torch.float32:  # else --fp16 is in charge
            freeze(model, chosen)

    def train_step(
        self,
        sample: Any,
        model: nn.Module,
        criterion: Any,
        optimizer: Any,
        update_num: int,
        ignore_grad: bool = False,
    ) -> tuple[torch.Tensor, int, dict[str, Any]]:
        model.train()
        model.set_num_updates(update_num)  # type: ignore[operator]
        amp = isinstance(optimizer, AMPOptimizer)
        with torch.autocast("cuda") if amp else self.autocast(model):
            loss, sample_size, log = criterion(model, sample)
        optimizer.backward(loss * 0 if ignore_grad else loss)
        return loss, sample_size, log

    def valid_step(self, sample: Any, model: nn.Module, criterion: Any) -> Any:
        with self.autocast(model):
            return super().valid_step(sample, model, criterion)

    def optimizer_step(self, optimizer: Any, model: nn.Module, update_num: int) -> None:
        fuse_adam(optimizer)
        optimizer.step()

    def inference_step(
        self, generator: Any, models: Any, sample: Any, *args: Any, **kw: Any
    ) -> Any:
        with self.autocast(models[0]):
            return super().inference_step(generator, models, sample, *args, **kw)
