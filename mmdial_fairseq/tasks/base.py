"""The base of our tasks. It answers fairseq's hooks, and hands each job to a collaborator."""

import argparse
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from fairseq.criterions import CRITERION_REGISTRY
from fairseq.data import Dictionary
from fairseq.dataclass import FairseqDataclass
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.tasks import TASK_REGISTRY, FairseqTask
from omegaconf import II, MISSING, DictConfig, open_dict

from mmdial_fairseq.backbones.pretrained import open_pretrained
from mmdial_fairseq.checkpoint.inputs import Inputs
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.checkpoint.resuming import StartingCheckpoint
from mmdial_fairseq.compat import optimizers
from mmdial_fairseq.compat.batching import Batching
from mmdial_fairseq.compat.commands import Mode, whole_config
from mmdial_fairseq.data.manifest import DEFAULT_SET, Manifest
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import DialogModel, option
from mmdial_fairseq.runtime.cpu import keep_few_kernels, keep_freed_memory
from mmdial_fairseq.runtime.precision import Precision

_SIZE_FLAGS = (
    "size",
    "encoder_",
    "decoder_",
    "share_",
    "activation_fn",
    "embed_dim",
    "lstm_layers",
)


@dataclass
class DialogConfig(FairseqDataclass):
    data: str = option(MISSING, "a prepared directory")
    feature_set: str | None = option(
        None, "which named features to read (default: the checkpoint's, or the unnamed ones)"
    )
    precision: str = option(
        "auto", "auto (bf16 where the hardware has it), fp32, bf16, or int8 when generating"
    )
    given_flags: str | None = option(None, argparse.SUPPRESS)  # compat/commands.py lists them
    # A field whose default is an interpolation, and that has no help, gets no flag.
    seed: int = II("common.seed")


class DialogTask(FairseqTask):
    name: ClassVar[str]
    # Flags that default to None, which means the checkpoint's value or else the one here.
    # That may be a function of the vocabulary.
    defaults: ClassVar[dict[str, Any]] = {"feature_set": DEFAULT_SET}
    training_flags: ClassVar[tuple[str, ...]] = ()  # others that a resumed run takes over
    # The validation metrics that this task knows, and for each, whether higher is better.
    metrics: ClassVar[dict[str, bool]] = {"loss": False}

    @classmethod
    def setup_task(cls, cfg: Any, from_checkpoint: bool = False, mode: Mode | None = None) -> Self:
        if from_checkpoint:  # the rest of that config is of a run long over
            return cls(cfg, mode or Mode.VALIDATE, None)
        run = whole_config(cfg)
        return cls(cfg, Mode.GENERATE if run and run.common_eval.path else Mode.TRAIN, run)

    def __init__(self, cfg: Any, mode: Mode, run: DictConfig | None) -> None:
        """`run` is the whole config of the fairseq command, if this task was made from one."""
        super().__init__(cfg)
        self.mode, self.run = mode, run
        self.start = StartingCheckpoint.of(run) if run and mode is Mode.TRAIN else None
        self.inputs = Inputs(cfg, self.defaults, self.open_data)
        self.precision = Precision(
            cfg.precision, amp=bool(run and mode is Mode.TRAIN and run.common.amp)
        )
        self.batching = Batching.of(mode, run)
        self.metadata: Metadata  # of the model being built, or last built
        if cfg.precision == "int8" and mode is not Mode.GENERATE:
            raise InputError("--precision int8 is for generating. Use auto, fp32 or bf16 here.")
        with open_dict(cfg) if isinstance(cfg, DictConfig) else nullcontext():
            cfg.reuse_dataloader = cfg.persistent_workers = False  # or workers miss a new epoch
        if run:
            keep_freed_memory()
        if run and mode is Mode.TRAIN:
            self._begin_training(run)

    def _begin_training(self, run: DictConfig) -> None:
        keep_few_kernels()
        run.task.precision = "auto"  # what is saved: precision is never inherited
        # The other way, a broadcast of the loaded checkpoint, fails under `weights_only`.
        run.checkpoint.load_checkpoint_on_all_dp_ranks = True
        _apply_size(run)
        if self.start:
            vocabulary = self.inputs.manifest.vocabulary
            self.start.metadata.require_readable(vocabulary, self.start.path, self.cfg.data)
            self.start.fill_in(run, self.training_flags)
            self.cfg.update({name: run.task[name] for name in self.training_flags})
            self.inputs.saved = self.start.metadata

    # Data

    def open_data(self) -> Manifest:
        return Manifest.load(Path(self.cfg.data), self.name)

    def describe_data(self) -> Metadata:
        """The metadata of a model that is about to be trained."""
        return self.inputs.describe(self.name, self.train_split)

    @property
    def target_dictionary(self) -> Dictionary:
        return self.inputs.tokenizer.dictionary

    source_dictionary = target_dictionary

    @property
    def train_split(self) -> str:
        return self.run.dataset.train_subset if self.run else "train"

    def trains_on(self, split: str) -> bool:
        return self.mode is Mode.TRAIN and split == self.train_split

    def get_batch_iterator(self, dataset: Any, **options: Any) -> Any:
        training = dataset is self.datasets.get(self.train_split)
        return super().get_batch_iterator(dataset, **self.batching.options(options, training))

    def filter_indices_by_size(self, indices: np.ndarray, dataset: Any, *_: Any) -> np.ndarray:
        """No sample is too long, since our datasets keep to the models' limits."""
        return self.batching.select(indices, dataset is self.datasets.get(self.train_split))

    def max_positions(self) -> tuple[int, int]:
        return (2**31, 2**31)  # not None, or fairseq would not call filter_indices_by_size

    def begin_epoch(self, epoch: int, model: DialogModel) -> None:
        self.batching.dry_run = False

    # Models

    def state_dict(self) -> dict[str, Any]:
        return self.metadata.to_state()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """fairseq calls this before it builds a saved model."""
        metadata = Metadata.from_state(state_dict, "The checkpoint")
        if metadata.task != self.name:
            raise InputError(f"The checkpoint is for --task {metadata.task}, not {self.name}.")
        if self.inputs.saved:
            metadata.require_vocabulary(self.inputs.saved.vocabulary, "One checkpoint", "another")
        self.inputs.saved = metadata

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> DialogModel:
        arch, saved = _choice(cfg, "arch"), self.inputs.saved
        self._require_own(arch)
        self.metadata, source = saved if from_checkpoint and saved else self.describe_data(), None
        if name := getattr(cfg, "pretrained", None):
            self._refuse_sizes(cfg)
            if saved:  # the weights are the checkpoint's, so the hub is not asked
                self.metadata = self.metadata.with_pretrained(saved.vocabulary, saved.pretrained)
            else:
                families = ARCH_MODEL_REGISTRY[arch].families
                source, self.metadata = open_pretrained(name, families, self.metadata)
        model = super().build_model(cfg, from_checkpoint)
        if source:
            model.load_pretrained(source)
        model.arch, model.metadata = arch, self.metadata.only(model.needs)
        self.metadata = model.metadata
        self.inputs.models.append(model)
        if self.start:
            self.start.require_fit(model, self.inputs.feature_files(self.train_split))
        return model

    def _refuse_sizes(self, cfg: Any) -> None:
        given = (self.cfg.given_flags or "").split(",") if self.mode is Mode.TRAIN else []
        for name in given:
            if name.startswith(_SIZE_FLAGS) and hasattr(cfg, name):
                flag = name.replace("_", "-")
                raise InputError(f"--pretrained decides the model's shape. Leave out --{flag}.")

    def _require_own(self, arch: str) -> None:
        tasks = {name: getattr(m, "tasks", ()) for name, m in ARCH_MODEL_REGISTRY.items()}
        suited = tasks.get(arch, ())
        if not isinstance(self, tuple(TASK_REGISTRY[task] for task in suited)):
            ours = ", ".join(name for name in tasks if self.name in tasks[name])
            raise InputError(
                f"--arch {arch} needs --task {' or '.join(suited)}, not --task {self.name}."
                if suited
                else f"--task {self.name} cannot use --arch {arch}. Choose from: {ours}."
            )

    # Training

    def build_criterion(self, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        name, model = _choice(cfg, "criterion"), self.inputs.models[0]
        if _is_built_in(CRITERION_REGISTRY[name]) and name not in model.criterions:
            raise InputError(
                f"--arch {model.arch} cannot be trained with --criterion {name}. "
                f"Use --criterion {' or '.join(model.criterions)}."
            )
        if self.run:
            self.check_training(self.run)
        return super().build_criterion(cfg, *args, **kwargs)

    def check_training(self, run: DictConfig) -> None:
        """Refuse flags of fairseq-train that would waste the run."""
        metric, logged = run.checkpoint.best_checkpoint_metric, self.logged_metrics(run)
        # A plugin's criterion or task has metrics of its own.
        ours = _is_built_in(CRITERION_REGISTRY[run.criterion._name]) and _is_built_in(type(self))
        if ours and metric not in logged and not run.dataset.disable_validation:
            raise InputError(
                f"--best-checkpoint-metric {metric}: {run.model._name} logs no {metric}. "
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

    def train_step(
        self,
        sample: Any,
        model: Any,
        criterion: Any,
        optimizer: Any,
        update_num: int,
        ignore_grad: bool = False,
    ) -> tuple[torch.Tensor, int, dict[str, Any]]:
        model.train()
        model.set_num_updates(update_num)
        with self.precision.autocast(model):
            loss, sample_size, log = criterion(model, sample)
        optimizer.backward(loss * 0 if ignore_grad else loss)
        return loss, sample_size, log

    def optimizer_step(self, optimizer: Any, model: Any, update_num: int) -> None:
        optimizers.step(optimizer)

    def valid_step(self, sample: Any, model: Any, criterion: Any) -> Any:
        with self.precision.autocast(model):
            return super().valid_step(sample, model, criterion)

    def inference_step(self, generator: Any, models: Any, *args: Any, **kwargs: Any) -> Any:
        with self.precision.autocast(models[0]):
            return super().inference_step(generator, models, *args, **kwargs)


def _apply_size(run: DictConfig) -> None:
    """`--size` stands for several flags, each of which may also be given by itself."""
    if not (size := run.model.get("size")):
        return
    sizes = ARCH_MODEL_REGISTRY[run.model._name].sizes
    if size not in sizes:
        raise InputError(f"--size {size}: {run.model._name} has {', '.join(sizes) or 'one size'}.")
    given = (run.task.given_flags or "").split(",")
    run.model.update({name: value for name, value in sizes[size].items() if name not in given})
    run.task.given_flags = ",".join([*given, *sizes[size]])


def _choice(cfg: Any, flag: str) -> str:
    """The architecture or criterion that a config chooses, under Hydra or argparse."""
    return getattr(cfg, "_name", None) or getattr(cfg, flag)


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith(("fairseq.", "mmdial_fairseq."))
