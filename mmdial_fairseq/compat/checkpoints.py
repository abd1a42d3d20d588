"""Finding and looking into the checkpoints that fairseq saves."""

import os
import pickle
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig

from mmdial_fairseq.errors import InputError


def peek_checkpoint(path: str | Path) -> dict[str, Any]:
    """A checkpoint's content, its tensors left on disk. No code in the file is ever run."""
    if not os.path.isfile(path):
        raise InputError(f"{path}: there is no such checkpoint.")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path}: it holds objects that could run code, so it was not loaded. "
            "Use a checkpoint trained with mmdial_fairseq."
        ) from None
    except RuntimeError, OSError:
        raise InputError(
            f"{path}: it is cut off or is not a checkpoint. Copy it again, or use an earlier one."
        ) from None
    if not isinstance(state, dict) or "model" not in state:
        raise InputError(f"{path}: this is not a fairseq checkpoint.")
    return state


def starting_checkpoint(cfg: DictConfig) -> str | None:
    """The file that fairseq-train will resume or fine-tune from, given its `checkpoint` config."""
    suffix = cfg.checkpoint_suffix or ""
    if cfg.restore_file != "checkpoint_last.pt":
        candidates = [cfg.restore_file.replace(".pt", f"{suffix}.pt")]
    else:
        last = os.path.join(cfg.save_dir, f"checkpoint_last{suffix}.pt")
        candidates = [last, cfg.continue_once, cfg.finetune_from_model]
    return next((path for path in candidates if path and os.path.isfile(path)), None)
