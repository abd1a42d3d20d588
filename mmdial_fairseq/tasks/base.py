"""What our tasks share: precision, standing alone, and refusing what does not fit together."""

import functools
import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Optional

import numpy as np
import torch
from fairseq.criterions import CRITERION_REGISTRY
from fairseq.data import Dictionary
from fairseq.dataclass import FairseqDataclass
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.optim.amp_optimizer import AMPOptimizer
from fairseq.tasks import TASK_REGISTRY, FairseqTask
from omegaconf import II, MISSING, DictConfig, open_dict
from torch import nn

from mmdial_fairseq import compat
from mmdial_fairseq.data.card import Card
from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.data.manifest import DEFAULT_SET, Manifest
from mmdial_fairseq.data.vocabulary import Vocabulary
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import DialogModel, option
from mmdial_fairseq.modules import precision
from mmdial_fairseq.modules.linear import freeze

logger = logging.getLogger(__name__)


@dataclass
class DialogConfig(FairseqDataclass):
    data: str = option(MISSING, "a prepared directory")
    feature_set: Optional[str] = option(
        None, "which named features to read (default: the checkpoint's, or the unnamed ones)"
    )
    precision: str = option(
        "auto", "auto (bf16 where the hardware has it), fp32, bf16, or int8 when generating"
    )
    # Fields whose default is an interpolation and that have no help get no flag.
    seed: int = II("common.seed")
    num_shards: int = II("dataset.num_shards")
    shard_id: int = II("dataset.shard_id")


class DialogTask(FairseqTask):
    name: ClassVar[str]
    # Config fields that default to None, meaning the checkpoint's value or else the one here.
    defaults: ClassVar[dict[str, Any]] = {"feature_set": DEFAULT_SET}
    # Validation metrics that are better when higher. Any other is better when lower.
    maximized: ClassVar[tuple[str, ...]] = ()

    def __init__(self, cfg: DialogConfig, **kwargs: Any) -> None:
        super().__init__(cfg, **kwargs)
        with open_dict(cfg) if isinstance(cfg, DictConfig) else nullcontext():
            # A reused loader's workers never hear of a new epoch.
            self.cfg.reuse_dataloader = self.cfg.persistent_workers = False
        precision.keep_freed_memory()
        self.models: list[DialogModel] = []
        self.run: DictConfig | None = None  # the whole config, in fairseq-train
        self.generating = False  # until a checkpoint is loaded and no criterion follows
        self.card: Card  # of the model being built; once it is built, of the latest
        self._saved: Card | None = None
        self._announced = False

    # The data, and what the checkpoint remembers of it

    @functools.cached_property
    def manifest(self) -> Manifest:
        return Manifest.load(Path(self.cfg.data), self.name)

    @property
    def vocabulary(self) -> Vocabulary:
        return (self._saved or self.manifest).vocabulary

    @property
    def target_dictionary(self) -> Dictionary:
        return self.vocabulary.dictionary

    @property
    def needs(self) -> set[str]:
        return {name for model in self.models for name in model.needs}

    def setting(self, name: str) -> Any:
        """The flag's value if it was given, else the checkpoint's, else the default."""
        given = getattr(self.cfg, name)
        if given is not None:
            return given
        values = [model.card.settings[name] for model in self.models if self.uses(model, name)]
        if len(set(values)) > 1:
            raise InputError(
                f"The checkpoints were trained with different values of --{name.replace('_', '-')} "
                f"({', '.join(map(str, values))}). Give that flag to choose one."
            )
        if values:
            return values[0]
        return self._saved.settings[name] if self._saved else self.defaults[name]

    def uses(self, model: DialogModel, setting: str) -> bool:
        """Whether a setting changes what this model is given."""
        return setting != "feature_set" or bool(model.card.widths)

    def describe_data(self) -> Card:
        """The card for a model that is about to be trained."""
        split = self.manifest.split(self.run.dataset.train_subset if self.run else "train")
        files = split.features.get(self.setting("feature_set"), {})
        return Card(
            self.name,
            self.manifest.vocabulary,
            settings={name: self.setting(name) for name in self.defaults},
            widths={name: file.width for name, file in files.items()},
            extractors={name: file.extractor for name, file in files.items()},
            faults=split.faults,
        )

    def feature_files(self, split: str, *models: DialogModel) -> dict[str, FeatureFile]:
        """A split's files for these models (by default the task's), checked against each."""
        feature_set = self.cfg.feature_set
        if feature_set is None:
            feature_set = models[0].card.settings["feature_set"] if models else None
        feature_set = feature_set or self.setting("feature_set")
        sets = self.manifest.split(split).features
        files = {}
        for model in models or self.models:
            model.card.require_vocabulary(
                self.manifest.vocabulary, f"The {model.arch} checkpoint", self.cfg.data
            )
            for name in model.card.widths:
                if fault := self.manifest.split(split).faults.get(name):
                    raise InputError(fault)
                if name not in sets.get(feature_set, {}):
                    having = [other for other in sets if name in sets[other]]
                    raise InputError(
                        f"{self.cfg.data}: split '{split}' has no {name} in feature set "
                        f"'{feature_set}', and {model.arch} needs them. "
                        + (
                            f"Choose --feature-set {' or '.join(having)}."
                            if having
                            else "Add them and run `mmdial prepare` again."
                        )
                    )
                files[name] = sets[feature_set][name]
                files[name].verify()
                model.card.require_features(name, files[name])
        return files

    def state_dict(self) -> dict[str, Any]:
        return self.card.to_state()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        card = Card.from_state(state_dict, "The checkpoint")
        if card.task != self.name:
            raise InputError(f"The checkpoint is for --task {card.task}, not {self.name}.")
        if self._saved:
            card.require_vocabulary(self._saved.vocabulary, "One checkpoint", "another")
        self._saved = card

    # Building

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> DialogModel:
        arch = getattr(cfg, "_name", None) or cfg.arch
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
        self.run = None if from_checkpoint else compat.whole_config(cfg)
        start = self._open_start(self.run) if self.run else None
        self.card = self._saved if from_checkpoint and self._saved else self.describe_data()
        model = super().build_model(cfg, from_checkpoint)
        self.card = model.card = self.card.only(model.needs)
        model.arch = arch
        self.models.append(model)
        if self.run:
            self.check_run(self.run)
            self.run.task.precision = "auto"  # what is saved: precision is never inherited
            # The other way, a broadcast of the loaded checkpoint, fails under `weights_only`.
            self.run.checkpoint.load_checkpoint_on_all_dp_ranks = True
        if start and self._saved:
            self._check_start(model, self._saved, *start)
        return model

    def _open_start(self, run: DictConfig) -> tuple[str, str] | None:
        """Read the card of the checkpoint that training starts from; return its path and arch."""
        path = compat.starting_checkpoint(run.checkpoint)
        if path is None:
            return None
        state = compat.peek_checkpoint(path)
        self._saved = Card.from_state(state.get("task_state"), path)
        self._saved.require_vocabulary(self.manifest.vocabulary, path, self.cfg.data)
        return path, state["cfg"]["model"]["_name"]

    def _check_start(self, model: DialogModel, saved: Card, path: str, arch: str) -> None:
        assert self.run
        finetuning = path == self.run.checkpoint.finetune_from_model
        if arch != model.arch and not (finetuning or self.run.checkpoint.reset_optimizer):
            raise InputError(
                f"{path} is a {arch} checkpoint, so {model.arch} cannot resume from it. "
                "Choose another --save-dir; to start from its weights, add --finetune-from-model."
            )
        if arch != model.arch:
            model.start_from(arch)
            return
        for name, file in self.feature_files(self.run.dataset.train_subset).items():
            saved.require_features(name, file)

    def check_run(self, run: DictConfig) -> None:
        """Refuse flags of fairseq-train that would waste the run."""
        metric = run.checkpoint.best_checkpoint_metric
        if (metric in self.maximized) != run.checkpoint.maximize_best_checkpoint_metric:
            if metric in self.maximized:
                cure = "Add"
            elif metric in ("loss", "nll_loss", "ppl", "mean_rank"):
                cure = "Remove"
            else:
                return  # a plugin's own metric
            raise InputError(
                f"--best-checkpoint-metric {metric} would keep the worst checkpoint. "
                f"{cure} --maximize-best-checkpoint-metric."
            )

    def build_criterion(self, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        self.generating = False
        name, model = getattr(cfg, "_name", None) or cfg.criterion, self.models[0]
        known = CRITERION_REGISTRY[name].__module__.startswith(("fairseq.", "mmdial_fairseq."))
        if known and name not in model.criterions:
            raise InputError(
                f"--arch {model.arch} cannot be trained with --criterion {name}. "
                f"Use --criterion {' or '.join(model.criterions)}."
            )
        if self.cfg.precision == "int8":
            raise InputError("--precision int8 is for generating. Use auto, fp32 or bf16 here.")
        return super().build_criterion(cfg, *args, **kwargs)

    def filter_indices_by_size(self, indices: np.ndarray, dataset: Any, *_: Any) -> np.ndarray:
        """Drop no sample: our datasets keep to the models' limits. Shards are cut here."""
        count, shard = (self.cfg.num_shards, self.cfg.shard_id) if self.generating else (1, 0)
        if not 0 <= shard < count <= max(len(indices), 1):
            raise InputError(
                f"--shard-id {shard} must be below --num-shards {count}, which cannot exceed the "
                f"{len(indices)} samples."
            )
        return np.array_split(indices, count)[shard]

    def get_batch_iterator(self, dataset: Any, **options: Any) -> Any:
        """fairseq-fixed drops the last batch unless its size is a multiple of this (8)."""
        return super().get_batch_iterator(dataset, **options | {"required_batch_size_multiple": 1})

    def max_positions(self) -> tuple[int, int]:
        return (2**31, 2**31)  # not None, or fairseq would not call filter_indices_by_size

    # Running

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
        freeze(model, self.precision_of(model))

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
        compat.fuse_adam(optimizer)
        optimizer.step()

    def inference_step(
        self, generator: Any, models: Any, sample: Any, *args: Any, **kw: Any
    ) -> Any:
        with self.autocast(models[0]):
            return super().inference_step(generator, models, sample, *args, **kw)
