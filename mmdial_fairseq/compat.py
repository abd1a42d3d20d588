"""The only place that knows about fairseq's and torch's versions, and patches their traps."""

import argparse
import functools
import json
import logging
import math
import os
import pickle
import shutil
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils, options, utils
from fairseq.file_io import PathManager
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.optim.adam import Adam
from omegaconf import DictConfig

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.files import atomic_file

_PACKAGE = Path(__file__).parent


@functools.cache
def install() -> None:
    # All that a fairseq checkpoint holds beyond plain data, so `weights_only` can stay on.
    torch.serialization.add_safe_globals([argparse.Namespace])
    _undo_debug_logging()
    # About how fairseq uses Hydra and torch: nothing that a user can mend.
    warnings.filterwarnings("ignore", r"(?s).*(hydra\.(cc|experimental)|version_base|'pin_memory')")
    _wrap(utils, "import_user_module", _import_us_once)
    _wrap(options, "parse_args_and_arch", _ask_for_the_task)
    _wrap(checkpoint_utils, "load_checkpoint_to_cpu", _name_a_bad_checkpoint)
    _wrap(PathManager, "copy", _copy_checkpoints_whole)
    _wrap(sys, "excepthook", _print_input_errors_plainly)


def _undo_debug_logging() -> None:
    """Importing fairseq-fixed calls `basicConfig(level=DEBUG)`, which buries the commands' logs."""
    root = logging.getLogger()
    formats = [getattr(handler.formatter, "_fmt", None) for handler in root.handlers]
    if root.level == logging.DEBUG and formats == [logging.BASIC_FORMAT]:
        root.handlers.clear()
        root.setLevel(logging.WARNING)


def _wrap(owner: object, name: str, patch: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(functools.partial(patch, original)))


def _import_us_once(original: Callable[..., None], args: Any) -> None:
    """fairseq refuses a package that is already imported under another spelling of its path."""
    if Path(getattr(args, "user_dir", None) or "").name != _PACKAGE.name:
        original(args)


def _ask_for_the_task(
    original: Callable[..., Any], parser: argparse.ArgumentParser, *args: Any, **kwargs: Any
) -> Any:
    """Without --task, fairseq tries translation and fails on a missing language pair."""
    words = (args[0] if args else kwargs.get("input_args")) or sys.argv[1:]
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--task")
    peek.add_argument("--arch", "-a")
    typed, others = peek.parse_known_args(words)
    wanted = getattr(ARCH_MODEL_REGISTRY.get(typed.arch), "task_name", None)
    if typed.task is None:
        wanted = wanted or next(filter(None, map(_task_of_directory, others)), None)
    if wanted and typed.task is None:
        raise InputError(f"No task was given. Add --task {wanted}.")
    if wanted and typed.task == "translation":
        raise InputError(f"--arch {typed.arch} needs --task {wanted}, not --task {typed.task}.")
    return original(parser, *args, **kwargs)


def _task_of_directory(word: str) -> str | None:
    manifest = Path(word, "manifest.json")
    if os.path.isfile(manifest):
        return json.loads(manifest.read_bytes()).get("task")
    return "openvidial" if os.path.isdir(word) and any(Path(word).glob("*.sent_num.npy")) else None


def _name_a_bad_checkpoint(original: Callable[..., Any], path: str, *args: Any, **kw: Any) -> Any:
    peek_checkpoint(path)
    return original(path, *args, **kw)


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
    except (RuntimeError, OSError):
        raise InputError(
            f"{path}: it is cut off or is not a checkpoint. Copy it again, or use an earlier one."
        ) from None
    if not isinstance(state, dict) or "model" not in state:
        raise InputError(f"{path}: this is not a fairseq checkpoint.")
    return state


def _copy_checkpoints_whole(original: Callable[..., Any], source: str, to: str, **kw: Any) -> Any:
    """fairseq copies to checkpoint_last.pt in place, so a kill leaves it cut off."""
    if not (to.endswith(".pt") and PathManager.supports_rename(to)):
        return original(source, to, **kw)
    with atomic_file(Path(to)) as scratch:
        return shutil.copyfile(source, scratch)


def _print_input_errors_plainly(
    original: Callable[..., None], kind: type, error: BaseException, traceback: Any
) -> None:
    if isinstance(error, InputError) and not hasattr(sys, "ps1"):
        print(f"error: {error.plain}", file=sys.stderr)
    else:
        original(kind, error, traceback)


def whole_config(section: Any) -> DictConfig | None:
    """The config of the whole fairseq-train run that `section` is part of, if there is one."""
    parent = section._get_parent() if isinstance(section, DictConfig) else None
    return parent if isinstance(parent, DictConfig) and "checkpoint" in parent else None


def starting_checkpoint(cfg: DictConfig) -> str | None:
    """The file that fairseq-train will resume or fine-tune from, given its `checkpoint` config."""
    suffix = cfg.checkpoint_suffix or ""
    if cfg.restore_file != "checkpoint_last.pt":
        candidates = [cfg.restore_file.replace(".pt", f"{suffix}.pt")]
    else:
        last = os.path.join(cfg.save_dir, f"checkpoint_last{suffix}.pt")
        candidates = [last, cfg.continue_once, cfg.finetune_from_model]
    return next((path for path in candidates if path and os.path.isfile(path)), None)


def fuse_adam(optimizer: Any) -> None:
    """Give fairseq's Adam torch's fused kernel. The update and the saved state stay the same."""
    inner = optimizer.optimizer
    if type(inner) is Adam and all(p.dtype == torch.float32 for p in optimizer.params):
        inner.__class__ = _FusedAdam


class _FusedAdam(Adam):
    @torch.no_grad()
    def step(self, closure: None = None) -> None:
        for group in self.param_groups:
            by_step: dict[int, list[torch.Tensor]] = {}
            for p in group["params"]:
                if p.grad is not None:
                    state = self.state[p]
                    if not state:
                        state.update(step=0, exp_avg=torch.zeros_like(p))
                        state.update(exp_avg_sq=torch.zeros_like(p))
                    state["step"] += 1
                    by_step.setdefault(int(state["step"]), []).append(p)
            beta1, beta2 = group["betas"]
            for step, params in by_step.items():
                torch._fused_adamw_(
                    params,
                    [p.grad.contiguous() for p in params if p.grad is not None],
                    [self.state[p]["exp_avg"] for p in params],
                    [self.state[p]["exp_avg_sq"] for p in params],
                    [],
                    [torch.full((), step, dtype=torch.float32, device=params[0].device)]
                    * len(params),
                    lr=group["lr"],
                    beta1=beta1,
                    beta2=beta2,
                    weight_decay=group["weight_decay"],
                    # fairseq adds eps before the bias correction, and torch after it.
                    eps=group["eps"] / math.sqrt(1 - beta2**step),
                    amsgrad=False,
                    maximize=False,
                )
