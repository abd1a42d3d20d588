"""Mends fairseq's traps as it runs. docs/install.md lists them."""

import argparse
import functools
import json
import logging
import os
import shutil
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils, options, utils
from fairseq.file_io import PathManager
from fairseq.models import ARCH_MODEL_REGISTRY

from mmdial_fairseq.compat.checkpoints import peek_checkpoint
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.writing import atomic_file

_PACKAGE = "mmdial_fairseq"


@functools.cache
def install() -> None:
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
    if Path(getattr(args, "user_dir", None) or "").name != _PACKAGE:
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
    with suppress(OSError, ValueError, AttributeError):  # if there is none, or it is not ours
        return json.loads(manifest.read_bytes()).get("task")
    return "openvidial" if os.path.isdir(word) and any(Path(word).glob("*.sent_num.npy")) else None


def _name_a_bad_checkpoint(original: Callable[..., Any], path: str, *args: Any, **kw: Any) -> Any:
    peek_checkpoint(path)
    return original(path, *args, **kw)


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
