"""How a task keeps its models, their checkpoints and DATA in agreement."""

import functools
from pathlib import Path
from typing import Any, ClassVar

from fairseq.data import Dictionary
from omegaconf import DictConfig

from mmdial_fairseq.compat.checkpoints import starting_checkpoint
from mmdial_fairseq.data.card import Card
from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.data.manifest import DEFAULT_SET, Manifest
from mmdial_fairseq.data.saved import Saved
from mmdial_fairseq.data.vocabulary import Vocabulary
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import DialogModel
from mmdial_fairseq.tasks.model_flags import take_model_flags
from mmdial_fairseq.tasks.stepping import SteppingTask


class CardTask(SteppingTask):
    """The card is fairseq's `task_state`, which a task gets before it builds a saved model."""

    name: ClassVar[str]
    # Config fields that default to None, meaning the checkpoint's value or else the one here.
    defaults: ClassVar[dict[str, Any]] = {"feature_set": DEFAULT_SET}

    def __init__(self, cfg: Any, **kwargs: Any) -> None:
        super().__init__(cfg, **kwargs)
        self.models: list[DialogModel] = []
        self.card: Card  # of the model being built; once it is built, of the latest
        self._saved: Card | None = None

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

    @property
    def train_split(self) -> str:
        return self.run.dataset.train_subset if self.run else "train"

    def trains_on(self, split: str) -> bool:
        return self.run is not None and split == self.train_split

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
        split = self.manifest.split(self.train_split)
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

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> DialogModel:
        start = self._open_start(self.run, cfg) if self.run else None
        self.card = self._saved if from_checkpoint and self._saved else self.describe_data()
        model = super().build_model(cfg, from_checkpoint)
        self.card = model.card = self.card.only(model.needs)
        model.arch = name_of(cfg, "arch")
        self.models.append(model)
        if self.run and start:
            self._check_start(model, start, self.run.checkpoint)
        return model

    def _open_start(self, run: DictConfig, cfg: Any) -> Saved | None:
        """Take the card and the model flags of the checkpoint that training starts from."""
        path = starting_checkpoint(run.checkpoint)
        if path is None:
            return None
        start = Saved.read(path)
        start.card.require_vocabulary(self.manifest.vocabulary, path, self.cfg.data)
        take_model_flags(cfg, start.model_flags, path)
        self._saved = start.card
        return start

    def _check_start(self, model: DialogModel, start: Saved, flags: DictConfig) -> None:
        fine_tuning = start.path == flags.finetune_from_model or (
            flags.reset_optimizer and flags.restore_file != "checkpoint_last.pt"
        )
        if start.arch == model.arch:
            for name, file in self.feature_files(self.train_split).items():
                start.card.require_features(name, file)
        elif fine_tuning:
            model.start_from(start.arch)
        else:
            raise InputError(
                f"{start.path} is a {start.arch} checkpoint, so {model.arch} cannot resume from "
                "it. Choose another --save-dir; to start from its weights, add "
                "--finetune-from-model."
            )


def name_of(cfg: Any, flag: str) -> str:
    """The architecture or criterion that a config chooses, under Hydra or argparse."""
    return getattr(cfg, "_name", None) or getattr(cfg, flag)
