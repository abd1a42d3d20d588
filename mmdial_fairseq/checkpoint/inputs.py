"""What a task's models read from DATA, kept in agreement with what they were trained on."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.text.tokenizers import Tokenizer

if TYPE_CHECKING:
    from mmdial_fairseq.models.base import DialogModel


class Inputs:
    """`defaults` has the task's flags that a checkpoint remembers. In `flags` they may be None."""

    def __init__(
        self, flags: Any, defaults: Mapping[str, Any], open_data: Callable[[], Manifest]
    ) -> None:
        self.flags, self.defaults, self._open_data = flags, defaults, open_data
        self.models: list[DialogModel] = []
        self.saved: Metadata | None = None  # of the checkpoint that was opened last

    @cached_property
    def manifest(self) -> Manifest:
        """DATA is opened only when it is needed, so that a checkpoint loads without it."""
        return self._open_data()

    @property
    def tokenizer(self) -> Tokenizer:
        return (self.models[0].metadata if self.models else self.saved or self.manifest).tokenizer

    @property
    def needs(self) -> set[str]:
        return {name for model in self.models for name in model.needs}

    def setting(self, name: str, *models: DialogModel) -> Any:
        """The flag's value if it was given, else that of the models, else the default.

        Here and below, the models are by default the task's.
        """
        if (given := getattr(self.flags, name)) is not None:
            return given
        values = [m.metadata.settings[name] for m in models or self.models if _matters(name, m)]
        if len(set(values)) > 1:
            raise InputError(
                f"The checkpoints were trained with different values of --{name.replace('_', '-')} "
                f"({', '.join(map(str, values))}). Give that flag to choose one."
            )
        if values:
            return values[0]
        default = {**self.defaults, **(self.saved.settings if self.saved else {})}[name]
        return default(self.tokenizer.vocabulary) if callable(default) else default

    def describe(self, task: str, split: str) -> Metadata:
        """The metadata of a model that is about to be trained on `split`."""
        stored = self.manifest.split(split)
        files = stored.features.get(self.setting("feature_set"), {})
        return Metadata(
            task,
            self.manifest.vocabulary,
            settings={name: self.setting(name) for name in self.defaults},
            widths={name: file.width for name, file in files.items()},
            extractors={name: file.extractor for name, file in files.items()},
            faults=stored.faults,
        )

    def require_vocabulary(self) -> None:
        for model in self.models:
            model.metadata.require_readable(
                self.manifest.vocabulary, f"The {model.arch} checkpoint", self.flags.data
            )

    def feature_files(self, split: str, *models: DialogModel) -> dict[str, FeatureFile]:
        """A split's files for the models, checked against each."""
        self.require_vocabulary()
        feature_set, stored = self.setting("feature_set", *models), self.manifest.split(split)
        files = {}
        for model in models or self.models:
            for name in model.metadata.widths:
                if fault := stored.faults.get(name):
                    raise InputError(fault)
                if name not in stored.features.get(feature_set, {}):
                    having = [other for other, held in stored.features.items() if name in held]
                    raise InputError(
                        f"{self.flags.data}: split '{split}' has no {name} in feature set "
                        f"'{feature_set}', and {model.arch} needs them. "
                        + (
                            f"Choose --feature-set {' or '.join(having)}."
                            if having
                            else "Add them and run `mmdial prepare` again."
                        )
                    )
                files[name] = stored.features[feature_set][name]
                files[name].verify()
                model.metadata.require_features(name, files[name])
        return files


def _matters(setting: str, model: DialogModel) -> bool:
    """Whether a setting changes what this model is given."""
    conditions = {"feature_set": bool(model.needs), "max_obj": "objects" in model.needs}
    return setting in model.metadata.settings and conditions.get(setting, True)
