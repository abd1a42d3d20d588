"""What a checkpoint remembers of its training data, so that it stands alone."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmdial_fairseq.compat.checkpoints import peek_checkpoint
from mmdial_fairseq.data.features import FeatureFile, extractor_difference
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.text.tokenizers import Tokenizer
from mmdial_fairseq.text.vocabulary import Vocabulary

FORMAT = 1


@dataclass(frozen=True)
class Metadata:
    task: str
    vocabulary: Vocabulary
    settings: dict[str, Any]  # the task's input limits and feature set, by config name
    widths: dict[str, int]  # input name -> size of its vectors
    extractors: dict[str, dict[str, Any]]  # input name -> the name and settings of its extractor
    extra: dict[str, Any] = field(default_factory=dict)  # whatever else the task keeps, as JSON
    faults: dict[str, str] = field(default_factory=dict)  # input name -> why DATA's is unusable

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.of(self.vocabulary)

    @property
    def pretrained(self) -> dict[str, Any]:
        """The `name` and `config` of the model that this one started from; or nothing."""
        return self.extra.get("pretrained", {})

    def with_pretrained(self, vocabulary: Vocabulary, pretrained: dict[str, Any]) -> Metadata:
        """Whether the text was split into words is a fact of DATA, and stays."""
        vocabulary = replace(vocabulary, pretokenized=self.vocabulary.pretokenized)
        return replace(self, vocabulary=vocabulary, extra={**self.extra, "pretrained": pretrained})

    def require_readable(self, data: Vocabulary, mine: object, theirs: object) -> None:
        """Refuse DATA of another vocabulary, unless its text is tokenized again anyway."""
        if not self.pretrained:
            self.require_vocabulary(data, mine, theirs)

    def width(self, name: str) -> int:
        if name in self.faults:
            raise InputError(self.faults[name])
        if name not in self.widths:
            raise InputError(
                f"This architecture needs {name}, which DATA lacks in feature set "
                f"'{self.settings['feature_set']}'. Make them with `mmdial extract`, then run "
                "`mmdial prepare` again; or choose another set with --feature-set."
            )
        return self.widths[name]

    def only(self, needs: Collection[str]) -> Metadata:
        """The same, without the inputs that a model does not use."""
        return replace(
            self,
            faults={},
            widths={name: width for name, width in self.widths.items() if name in needs},
            extractors={name: made for name, made in self.extractors.items() if name in needs},
        )

    def require_vocabulary(self, other: Vocabulary, mine: object, theirs: object) -> None:
        if self.vocabulary.symbols != other.symbols:
            raise InputError(
                f"{mine} and {theirs} have different vocabularies ({len(self.vocabulary):,} and "
                f"{len(other):,} symbols). Prepare the data with the vocabulary that the "
                "checkpoint was trained on (--tokenizer-from)."
            )

    def require_features(self, name: str, file: FeatureFile) -> None:
        """Refuse features that are not of the kind that the model was trained on."""
        if name in self.widths and file.width != self.widths[name]:
            raise InputError(
                f"{file.path}: its {name} are {file.width} wide, but the model takes "
                f"{self.widths[name]}. Choose the set that it was trained on with --feature-set."
            )
        theirs = {**file.extractor}
        if name != "relations":
            theirs.pop("relations_digest", None)
        if difference := extractor_difference(theirs, self.extractors.get(name, {})):
            raise InputError(
                f"{file.path}: its {name} come from {difference[0]}, but the model was trained on "
                f"{difference[1]}. Extract them that way, or choose that set with --feature-set."
            )

    def to_state(self) -> dict[str, Any]:
        """Only strings, numbers and tensors, which load with `weights_only` on."""
        vocabulary = {
            **{key: getattr(self.vocabulary, key) for key in ("tokenizer", "pretokenized")},
            "symbols": "\n".join(self.vocabulary.symbols),
            "model": torch.tensor(np.frombuffer(self.vocabulary.model, np.uint8)),
        }
        stored = {each.name: getattr(self, each.name) for each in fields(self)}
        return {"mmdial": {**stored, "format": FORMAT, "vocabulary": vocabulary}}

    @classmethod
    def read(cls, checkpoint: str | Path) -> Metadata:
        return cls.from_state(peek_checkpoint(checkpoint).get("task_state"), checkpoint)

    @classmethod
    def from_state(cls, task_state: Mapping[str, Any] | None, source: object) -> Metadata:
        if not task_state or "mmdial" not in task_state:
            raise InputError(f"{source} was not trained with mmdial_fairseq. Use one that was.")
        stored = dict(task_state["mmdial"])
        if stored.pop("format") > FORMAT:
            raise InputError(f"{source} was written by a newer mmdial_fairseq. Upgrade to load it.")
        words = stored.pop("vocabulary")
        vocabulary = Vocabulary(
            tuple(words["symbols"].split("\n")),
            words["tokenizer"],
            words["model"].numpy().tobytes(),
            words["pretokenized"],
        )
        return cls(vocabulary=vocabulary, **stored)
