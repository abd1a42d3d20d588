"""What all our models share."""

from dataclasses import field
from typing import Any, ClassVar, Self

from fairseq.models import BaseFairseqModel

from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.errors import InputError


def option(default: Any, help: str) -> Any:
    """A config field with its help text."""
    return field(default=default, metadata={"help": help})


class DialogModel(BaseFairseqModel):
    """A model that tells the task what it needs. It is made from its flags and the metadata."""

    task_name: ClassVar[str]  # the --task that it goes with
    criterions: ClassVar[tuple[str, ...]]  # those of fairseq's and ours that can train it
    needs: tuple[str, ...] = ()  # any of features, objects, boxes, relations and captions
    metadata: Metadata  # set by the task
    arch: str  # set by the task

    @classmethod
    def build_model(cls, cfg: Any, task: Any) -> Self:
        return cls(cfg, task.metadata)

    def examples(self, split: Any) -> Any:
        """The dataset that this kind of model learns from, where a task has several kinds."""
        raise NotImplementedError

    def start_from(self, arch: str) -> None:
        """Called before fine-tuning from a checkpoint of another architecture."""
        raise InputError(f"{self.arch} cannot start from the weights of a {arch}.")
