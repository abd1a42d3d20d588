"""The base of our tasks: their shared flags, batching, and refusing what cannot work."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from fairseq.criterions import CRITERION_REGISTRY
from fairseq.dataclass import FairseqDataclass
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.tasks import TASK_REGISTRY
from omegaconf import II, MISSING, DictConfig, open_dict
from torch import nn

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import DialogModel, option
from mmdial_fairseq.modules.memory import keep_few_kernels
from mmdial_fairseq.tasks.carded import CardTask, name_of


@dataclass
class DialogConfig(FairseqDataclass):
    data: str = option(MISSING, "a prepared directory")
    feature_set: str | None = option(
        None, "which named features to read (default: the checkpoint's, or the unnamed ones)"
    )
    precision: str = option(
        "auto", "auto (bf16 where the hardware has it), fp32, bf16, or int8 when generating"
    )
    # Fields whose default is an interpolation and that have no help get no flag.
    seed: int = II("common.seed")
    num_shards: int = II("dataset.num_shards")
    shard_id: int = II("dataset.shard_id")


class DialogTask(CardTask):
    # The validation metrics that this task knows, and for each, whether higher is better.
    metrics: ClassVar[dict[str, bool]] = {"loss": False}

    def __init__(self, cfg: DialogConfig, **kwargs: Any) -> None:
        super().__init__(cfg, **kwargs)
        with open_dict(cfg) if isinstance(cfg, DictConfig) else nullcontext():
            # A reused loader's workers never hear of a new epoch.
            self.cfg.reuse_dataloader = self.cfg.persistent_workers = False
        self.generating = False  # true once a checkpoint is loaded, unless a criterion follows
        self._training_began = False

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> DialogModel:
        arch = name_of(cfg, "arch")
        task = getattr(ARCH_MODEL_REGISTRY.get(arch), "task_name", None)
        if not isinstance(self, TASK_REGISTRY.get(task, ())):
            ours = [
                a for a, m in ARCH_MODEL_REGISTRY.items() if getattr(m, "task_name", 0) == self.name
            ]
            raise InputError(
                f"--arch {arch} needs --task {task}, not --task {self.name}."
                if task
                else f"--task {self.name} cannot use --arch {arch}. Choose from: {', '.join(ours)}."
            )
        self.generating = from_checkpoint
        self.run = None if from_checkpoint else _whole_config(cfg)
        model = super().build_model(cfg, from_checkpoint)
        if self.run:
            keep_few_kernels()
            self.check_run(self.run)
            self.run.task.precision = "auto"  # what is saved: precision is never inherited
            # The other way, a broadcast of the loaded checkpoint, fails under `weights_only`.
            self.run.checkpoint.load_checkpoint_on_all_dp_ranks = True
        return model

    def check_run(self, run: DictConfig) -> None:
        """Refuse flags of fairseq-train that would waste the run."""
        if run.common.bf16:
            raise InputError("--bf16 is fairseq's flag for TPUs. Use --precision bf16.")
        if run.common.fp16 and not torch.cuda.is_available():
            raise InputError("--fp16 needs a GPU to train. Leave it out, and see --precision.")
        metric, logged = run.checkpoint.best_checkpoint_metric, self.logged_metrics(run)
        # A plugin's criterion or task has metrics of its own.
        ours = _is_built_in(CRITERION_REGISTRY[run.criterion._name]) and _is_built_in(type(self))
        if ours and metric not in logged and not run.dataset.disable_validation:
            raise InputError(
                f"--best-checkpoint-metric {metric}: {self.models[0].arch} logs no {metric}. "
                f"Choose from: {', '.join(logged)}."
            )
        maximized = run.checkpoint.maximize_best_checkpoint_metric
        if self.metrics.get(metric, maximized) != maximized:
            raise InputError(
                f"--best-checkpoint-metric {metric} would keep the worst checkpoint. "
                f"{'Remove' if maximized else 'Add'} --maximize-best-checkpoint-metric."
            )

    def logged_metrics(self, run: DictConfig) -> list[str]:
        """Those of `metrics` that validation will log under one of our criterions."""
        return list(self.metrics)

    def build_criterion(self, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        self.generating = False
        name, model = name_of(cfg, "criterion"), self.models[0]
        if _is_built_in(CRITERION_REGISTRY[name]) and name not in model.criterions:
            raise InputError(
                f"--arch {model.arch} cannot be trained with --criterion {name}. "
                f"Use --criterion {' or '.join(model.criterions)}."
            )
        if self.cfg.precision == "int8":
            raise InputError("--precision int8 is for generating. Use auto, fp32 or bf16 here.")
        return super().build_criterion(cfg, *args, **kwargs)

    def get_batch_iterator(self, dataset: Any, **options: Any) -> Any:
        # fairseq-fixed drops the last batch unless its size is a multiple of this.
        options["required_batch_size_multiple"] = 1
        if self._is_dry_run(dataset):
            options["disable_iterator_cache"] = True
        return super().get_batch_iterator(dataset, **options)

    def filter_indices_by_size(self, indices: np.ndarray, dataset: Any, *_: Any) -> np.ndarray:
        """Drop no sample: our datasets keep to the models' limits. Shards are cut here."""
        if self._is_dry_run(dataset):
            return indices[:1]
        count, shard = (self.cfg.num_shards, self.cfg.shard_id) if self.generating else (1, 0)
        if not 0 <= shard < count <= max(len(indices), 1):
            raise InputError(
                f"--shard-id {shard} must be below --num-shards {count}, which cannot exceed the "
                f"{len(indices)} samples."
            )
        return indices[shard::count]

    def _is_dry_run(self, dataset: Any) -> bool:
        """fairseq-fixed reads all of valid before the first update, which can be 100 GB."""
        if not self.run or self._training_began:
            return False
        return dataset is not self.datasets.get(self.train_split)

    def begin_epoch(self, epoch: int, model: nn.Module) -> None:
        self._training_began = True

    def max_positions(self) -> tuple[int, int]:
        return (2**31, 2**31)  # not None, or fairseq would not call filter_indices_by_size


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith(("fairseq.", "mmdial_fairseq."))


def _whole_config(section: Any) -> DictConfig | None:
    """The config of the whole fairseq-train run that `section` is part of, if there is one."""
    parent = section._get_parent() if isinstance(section, DictConfig) else None
    return parent if isinstance(parent, DictConfig) and "checkpoint" in parent else None
