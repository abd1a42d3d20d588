"""Mends fairseq's traps as it runs. docs/install.md lists them."""

import argparse
import functools
import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils, options
from fairseq.file_io import PathManager
from fairseq.models import ARCH_MODEL_REGISTRY

from mmdial_fairseq.compat.checkpoints import peek_checkpoint
from mmdial_fairseq.compat.startup import wrap
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.writing import atomic_file


@functools.cache
def install() -> None:
    wrap(options, "parse_args_and_arch", _ask_for_the_task)
    wrap(checkpoint_utils, "load_checkpoint_to_cpu", _name_a_bad_checkpoint)
    wrap(PathManager, "copy", _copy_checkpoints_whole)
    wrap(sys, "excepthook", _print_input_errors_plainly)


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
