"""When training starts from a checkpoint, a model flag that is left out takes its value."""

import logging
import sys
from collections.abc import Mapping
from typing import Any

from fairseq.models import MODEL_DATACLASS_REGISTRY
from omegaconf import DictConfig

from mmdial_fairseq.errors import InputError

logger = logging.getLogger(__name__)


def take_model_flags(cfg: DictConfig, saved: Mapping[str, Any], path: str) -> None:
    """Dropouts are each run's own, and length limits may be changed. All else has to agree."""
    defaults = MODEL_DATACLASS_REGISTRY[cfg._name]()
    typed = {word.lstrip("+").partition("=")[0] for word in sys.argv}
    for name, value in saved.items():
        if name == "_name" or "dropout" in name or name not in cfg or value in (None, cfg[name]):
            continue
        flag = f"--{name.replace('_', '-')}"
        if not typed & {flag, f"model.{name}"} and cfg[name] == getattr(defaults, name):
            logger.info(f"{flag} {value}, as in {path}")
            cfg[name] = value
        elif not name.startswith("max_"):
            raise InputError(
                f"{flag} is {cfg[name]} here, but {value} in {path}. Leave that flag out, or "
                "start afresh in another --save-dir."
            )
