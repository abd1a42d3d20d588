"""fairseq's commands: what our tasks must know of them, and mistakes that end in a traceback there.

`fairseq-hydra-train` has no argparse, and `fairseq-generate` has no `call_main`, so there is a
patch for each way in. Neither changes a command that runs one of fairseq's own tasks.
"""

import argparse
import enum
import functools
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils, distributed_utils, options, utils
from fairseq.file_io import PathManager
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.nan_detector import NanDetector
from fairseq.tasks import TASK_DATACLASS_REGISTRY
from omegaconf import DictConfig, OmegaConf, open_dict
from torch.multiprocessing import ProcessRaisedException

from mmdial_fairseq.compat.checkpoints import copy_whole, load_or_explain, require_checkpoint
from mmdial_fairseq.compat.startup import from_launch_directory, wrap
from mmdial_fairseq.errors import InputError

_VALIDATION_BATCH = 64


class Mode(enum.Enum):
    TRAIN = enum.auto()  # fairseq-train and fairseq-hydra-train, with their validation
    VALIDATE = enum.auto()  # fairseq-validate, and fairseq's loader when it makes the task
    GENERATE = enum.auto()  # fairseq-generate, fairseq-interactive, and our own loader


@functools.cache
def install() -> None:
    wrap(options, "parse_args_and_arch", _parse)
    wrap(distributed_utils, "call_main", _call_main)
    wrap(NanDetector, "__init__", _report_divergence)
    wrap(checkpoint_utils, "load_checkpoint_to_cpu", load_or_explain)
    wrap(PathManager, "copy", copy_whole)


def whole_config(section: Any) -> DictConfig | None:
    """The config of the command that a task's is part of. fairseq gives a task only its own."""
    if isinstance(section, DictConfig):
        with suppress(KeyError):  # it stands alone
            whole = OmegaConf.select(section, "..")
            return whole if "checkpoint" in whole else None
    return None


def note_given_flags(run: DictConfig) -> None:
    """The start-up hook calls this before fairseq fills a config with defaults."""
    if _is_ours(OmegaConf.select(run, "task._name")) and run.task.get("given_flags") is None:
        sections = [run.get(name) for name in ("task", "model", "criterion")]
        names = [name for each in sections if isinstance(each, DictConfig) for name in each]
        with open_dict(run):
            run.task.given_flags = ",".join(map(str, names))


def _is_ours(task: str | None) -> bool:
    return hasattr(TASK_DATACLASS_REGISTRY.get(task), "given_flags")


def _parse(
    original: Callable[..., Any],
    parser: argparse.ArgumentParser,
    input_args: list[str] | None = None,
    **options: Any,
) -> Any:
    _print_input_errors_plainly()
    _require_task(input_args)
    args = original(parser, input_args, **options)
    if options.get("suppress_defaults") or not _is_ours(getattr(args, "task", None)):
        return args
    given, _ = parser.parse_known_args(input_args, argparse.Namespace(**dict.fromkeys(vars(args))))
    args.given_flags = ",".join(name for name, value in vars(given).items() if value is not None)
    if "path" in args:
        _check_evaluation(args)
    return args


def _require_task(input_args: list[str] | None) -> None:
    """Without --task, fairseq tries translation and fails on a missing language pair."""
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--task")
    peek.add_argument("--arch", "-a")
    given, others = peek.parse_known_args(input_args)
    suited = getattr(ARCH_MODEL_REGISTRY.get(given.arch), "tasks", ())
    if given.task is None:
        prepared = [t for t in map(_task_of_directory, others) if t and t in (suited or [t])]
        if wanted := prepared or suited:
            raise InputError(f"No task was given. Add --task {wanted[0]}.")
    elif suited and given.task == "translation":
        raise InputError(f"--arch {given.arch} needs --task {suited[0]}, not --task {given.task}.")


def _task_of_directory(word: str) -> str | None:
    with suppress(OSError, ValueError, AttributeError):  # if there is none, or it is not ours
        return json.loads(Path(word, "manifest.json").read_bytes()).get("task")
    return "openvidial" if os.path.isdir(word) and any(Path(word).glob("*.sent_num.npy")) else None


def _check_evaluation(args: argparse.Namespace) -> None:
    if not args.path:
        raise InputError("No model was given. Add --path SAVE_DIR/checkpoint_best.pt.")
    paths = utils.split_paths(args.path)
    for path in paths:
        require_checkpoint(path.replace(".pt", f"{vars(args).get('checkpoint_suffix', '')}.pt"))
    if "beam" not in args:  # fairseq-validate
        if len(paths) > 1:
            raise InputError(
                "fairseq-validate takes one checkpoint. For an ensemble's scores, run "
                "fairseq-generate --score-reference, or `mmdial rank`."
            )
        args.batch_size = args.batch_size or (None if args.max_tokens else _VALIDATION_BATCH)
    elif args.sampling and args.nbest != args.beam:
        raise InputError(
            "--sampling prints every reply that it draws, so give --beam and --nbest one number: "
            "--beam 1 --nbest 1 draws one."
        )
    elif args.replace_unk:
        raise InputError("--replace-unk needs attention weights, which are not kept. Leave it out.")
    elif "buffer_size" in args:  # fairseq-interactive
        args.buffer_size = max(args.buffer_size, args.batch_size or 0)


def _call_main(original: Callable[..., Any], run: DictConfig, main: Any, **kwargs: Any) -> None:
    """This runs once, before any rank is spawned."""
    if not _is_ours(getattr(run.task, "_name", None)):
        return original(run, main, **kwargs)
    try:
        run.task.data = from_launch_directory(run.task.data)
        for name in ("restore_file", "finetune_from_model", "continue_once"):
            if run.checkpoint[name] not in (None, "checkpoint_last.pt"):
                run.checkpoint[name] = from_launch_directory(run.checkpoint[name])
        _check_launch(run)
        return original(run, main, **kwargs)
    except (InputError, ProcessRaisedException) as error:  # Hydra and torch would add a traceback
        if not (isinstance(error, InputError) or f"{InputError.__module__}." in str(error)):
            raise
        sys.exit(f"error: {InputError(str(error)).plain}")


def _check_launch(run: DictConfig) -> None:
    ranks, training = run.distributed_training, not run.common_eval.path
    if run.common.bf16:
        raise InputError("--bf16 is fairseq's flag for TPUs. Use --precision bf16.")
    if training and run.common.fp16 and not torch.cuda.is_available():
        raise InputError("--fp16 needs a GPU to train. Leave it out, and see --precision.")
    if training and not (run.dataset.batch_size or run.dataset.max_tokens):
        raise InputError("Say how large a batch is: add --batch-size 32, or --max-tokens.")
    spawning = ranks.distributed_world_size > 1 and not ranks.distributed_no_spawn
    if spawning and not torch.cuda.device_count():  # fairseq would start no rank, and succeed
        raise InputError(
            f"--distributed-world-size {ranks.distributed_world_size} starts a rank for each GPU, "
            "and there is none. On CPUs, start each rank yourself with --distributed-no-spawn."
        )


def _report_divergence(original: Callable[..., None], detector: Any, model: Any, **kw: Any) -> None:
    """The detector runs when gradients are not finite, and its hooks fail on our layers."""
    if not hasattr(model, "criterions"):
        return original(detector, model, **kw)
    cause = str(sys.exception()).partition("\n")[0].rstrip(".")
    raise InputError(
        f"Training diverged: {cause}. Lower --lr, or add --clip-norm 1 and a warm-up. "
        "The checkpoints saved so far are intact."
    ) from None


@functools.cache
def _print_input_errors_plainly() -> None:
    def report(original: Callable[..., None], kind: type, error: BaseException, trace: Any) -> None:
        if isinstance(error, InputError) and not hasattr(sys, "ps1"):
            print(f"error: {error.plain}", file=sys.stderr)
        else:
            original(kind, error, trace)

    wrap(sys, "excepthook", report)
