"""What all our models share."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel

from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.errors import InputError


def option(default: Any, help: str) -> Any:
    """A config field with its help text."""
    return field(default=default, metadata={"help": help})


def size_option() -> Any:
    return option(None, "small: sizes for a small corpus, in place of the paper's")


@dataclass
class PretrainedConfig(FairseqDataclass):
    pretrained: str | None = option(
        None, "a Hugging Face text model to start from, by its name or as a folder"
    )


class DialogModel(BaseFairseqModel):
    """A model that tells the task what it needs. It is made from its flags and the metadata."""

    tasks: ClassVar[tuple[str, ...]]  # each --task that it goes with
    sizes: ClassVar[dict[str, dict[str, Any]]] = {}  # for each --size, the flags that it sets
    criterions: ClassVar[tuple[str, ...]]  # those of fairseq's and ours that can train it
    needs: tuple[str, ...] = ()  # any of features, objects, boxes, relations and captions
    families: ClassVar[dict[str, str]] = {}  # those that --pretrained may name
    metadata: Metadata  # set by the task
    arch: str  # set by the task
    _taken: tuple[str, ...] = ()

    @classmethod
    def build_model(cls, cfg: Any, task: Any) -> Self:
        return cls(cfg, task.metadata)

    def examples(self, split: Any) -> Any:
        """The dataset that this kind of model learns from, where a task has several kinds."""
        raise NotImplementedError

    def load_pretrained(self, model: Any) -> None:
        """Take the weights of the `transformers` model that `metadata.pretrained` describes."""
        raise NotImplementedError

    def start_from(self, arch: str) -> None:
        """Called before fine-tuning from a checkpoint of another architecture."""
        raise InputError(f"{self.arch} cannot start from the weights of a {arch}.")

    def take_only(self, *parts: str) -> None:
        """Of the checkpoint that is loaded next, take these modules, but not their fusion."""
        self._taken = parts

    def upgrade_state_dict_named(self, state_dict: dict[str, Any], name: str) -> None:
        if self._taken:
            mine = self.state_dict()
            taken = [k for k in mine if k.split(".")[0] in self._taken and ".fusion." not in k]
            taken = [key for key in taken if key in state_dict or ".speakers." not in key]
            mine.update({key: state_dict[key] for key in taken})
            state_dict.clear()
            state_dict.update(mine)
            self._taken = ()
