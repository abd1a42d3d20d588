"""fairseq's checkpoint files: finding them, reading them safely and writing them whole."""

import os
import pickle
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from fairseq import utils
from fairseq.dataclass.utils import overwrite_args_by_name
from fairseq.file_io import PathManager
from omegaconf import DictConfig, OmegaConf

from mmdial_fairseq.compat.portable import MAIN, SUFFIX, load_portable
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.writing import atomic_file

_LAST = "checkpoint_last.pt"


def require_checkpoint(path: str | Path) -> None:
    if Path(path, MAIN).is_file():
        raise InputError(f"{path} is an exported folder. Here, name {Path(path, MAIN)}.")
    if not PathManager.isfile(str(path)):
        raise InputError(f"{path}: there is no such checkpoint.")


def peek_checkpoint(path: str | Path) -> dict[str, Any]:
    """A checkpoint's content, its tensors left on disk. No code in the file is ever run."""
    require_checkpoint(path)
    if str(path).endswith(SUFFIX):
        return load_portable(Path(path))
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
    if not isinstance(state, dict) or not {"model", "extra_state"} <= state.keys():
        raise InputError(f"{path}: this is not a fairseq checkpoint.")
    return state


def load_or_explain(
    original: Callable[..., Any], path: str, arg_overrides: Any = None, *args: Any, **kwargs: Any
) -> Any:
    """A patch for `load_checkpoint_to_cpu`."""
    if str(path).endswith(SUFFIX):
        state = peek_checkpoint(path)
        state["cfg"] = OmegaConf.create(state["cfg"])
        overwrite_args_by_name(state["cfg"], arg_overrides or {})
        return state
    try:
        return original(path, arg_overrides, *args, **kwargs)
    except Exception:
        peek_checkpoint(path)  # raises where it can name the cause
        raise


def copy_whole(original: Callable[..., Any], source: str, to: str, **kwargs: Any) -> Any:
    """A patch for `PathManager.copy`, which a kill would leave with half a checkpoint_last.pt."""
    if not (to.endswith(".pt") and PathManager.supports_rename(to)):
        return original(source, to, **kwargs)
    with atomic_file(Path(to)) as scratch:
        return shutil.copyfile(source, scratch)


def starting_checkpoint(flags: DictConfig) -> str | None:
    """The file that fairseq-train will resume or fine-tune from, given its `checkpoint` config.

    Where a named file is missing, fairseq would train from nothing. Only a run's own
    checkpoint_last.pt may be still to come.
    """
    if flags.finetune_from_model:
        flags.finetune_from_model = main_checkpoint(flags.finetune_from_model)
    suffix = flags.checkpoint_suffix or ""
    own = os.path.join(flags.save_dir, _LAST)
    named = own if flags.restore_file == _LAST else flags.restore_file
    path = named.replace(".pt", f"{suffix}.pt")
    if os.path.abspath(named) == os.path.abspath(own) and not os.path.isfile(path):
        path = flags.continue_once or flags.finetune_from_model
    if path:
        require_checkpoint(path)
        if path.endswith(SUFFIX) and path != flags.finetune_from_model:
            raise InputError(f"{path} has no run to resume. Give it to --finetune-from-model.")
    return path


def main_checkpoint(path: str | Path) -> str:
    """An exported folder stands for its generator or ranker."""
    return str(Path(path, MAIN) if Path(path, MAIN).is_file() else path)


def first_checkpoint(run: DictConfig) -> str:
    """The first file that fairseq-generate or fairseq-interactive will load."""
    path = utils.split_paths(run.common_eval.path)[0]
    return path.replace(".pt", f"{run.checkpoint.checkpoint_suffix}.pt")
