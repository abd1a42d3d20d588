"""Training that starts from a checkpoint: a flag that is left out takes the checkpoint's value."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig

from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.compat.checkpoints import peek_checkpoint, starting_checkpoint
from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.errors import InputError

if TYPE_CHECKING:
    from mmdial_fairseq.models.base import DialogModel

logger = logging.getLogger(__name__)

_FREE_FLAGS = "dropout|^max_|^read_captions|^freeze_"  # of the model: they change no weight's shape


@dataclass(frozen=True)
class StartingCheckpoint:
    path: str
    metadata: Metadata
    config: Mapping[str, Any]
    fine_tuning: bool  # else its run is resumed

    @classmethod
    def of(cls, run: DictConfig) -> StartingCheckpoint | None:
        flags = run.checkpoint
        if (path := starting_checkpoint(flags)) is None:
            return None
        state = peek_checkpoint(path)
        fine_tuning = path == flags.finetune_from_model or (
            flags.reset_optimizer and flags.restore_file != "checkpoint_last.pt"
        )
        return cls(
            path, Metadata.from_state(state.get("task_state"), path), state["cfg"], fine_tuning
        )

    def fill_in(self, run: DictConfig, task_flags: Sequence[str]) -> None:
        """Set the model's flags that were left out; on resuming, the criterion's and these too."""
        given = (run.task.given_flags or "").split(",")
        if run.model.get("pretrained") and not self.metadata.pretrained:
            raise InputError(
                f"{self.path} did not start from a pretrained model. Leave out --pretrained, or "
                "start afresh in another --save-dir."
            )
        sections = {"model": list(self.config["model"])}
        if not self.fine_tuning:
            sections["task"] = list(task_flags)
            if run.criterion._name == self.config["criterion"]["_name"]:
                sections["criterion"] = list(self.config["criterion"])
        for section, names in sections.items():
            for name in names:
                now, then = run[section], self.config[section].get(name)
                if name == "_name" or name not in now or then in (None, now[name]):
                    continue
                flag = f"--{name.replace('_', '-')}"
                if name not in given:
                    logger.info(f"{flag} {then}, as in {self.path}")
                    now[name] = then
                elif section == "model" and not re.search(_FREE_FLAGS, name):
                    raise InputError(
                        f"{flag} is {now[name]} here, but {then} in {self.path}. Leave that flag "
                        "out, or start afresh in another --save-dir."
                    )

    def require_fit(self, model: DialogModel, files: Mapping[str, FeatureFile]) -> None:
        """Refuse a model, or training features, that these weights cannot go on with."""
        arch = self.config["model"]["_name"]
        if arch == model.arch:
            for name, file in files.items():
                self.metadata.require_features(name, file)
        elif self.fine_tuning:
            model.start_from(arch)
        else:
            raise InputError(
                f"{self.path} is a {arch} checkpoint, so {model.arch} cannot resume from it. "
                "Choose another --save-dir; to start from its weights, add --finetune-from-model."
            )
