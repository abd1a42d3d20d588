"""Loading checkpoints outside fairseq's own commands."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils, tasks, utils
from fairseq.models import ARCH_MODEL_REGISTRY

import mmdial_fairseq
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.compat.commands import Mode
from mmdial_fairseq.errors import InputError


def load_checkpoint(
    path: str | Path,
    *,
    task: str | None = None,
    user_dir: Path | None = None,
    cpu: bool = False,
    **flags: Any,
) -> tuple[list[Any], Any]:
    """The models in `a.pt` or `a.pt:b.pt`, ready for inference, and their task.

    `task` is the task that they must be for. `flags` are the task's, by config name, such as
    `data` and `precision`; None keeps the checkpoint's value. Run a model inside
    `task.precision.autocast(model)`. DATA is not read until a split is loaded.
    """
    mmdial_fairseq.register()
    utils.import_user_module(Namespace(user_dir=user_dir and str(user_dir)))
    overrides = {
        name: str(value) if isinstance(value, Path) else value
        for name, value in flags.items()
        if value is not None
    }
    models, built = [], None
    for each in utils.split_paths(str(path)):
        model, built = _load(each, task, built, overrides)
        built.precision.pack(model.cuda() if torch.cuda.is_available() and not cpu else model)
        models.append(model)
    return models, built


def load_model(path: str) -> Any:
    """A model on the CPU, with a task of its own, and so with its own sizes and vocabulary."""
    return _load(path, None, None, {})[0]


def _load(path: str, wanted: str | None, task: Any, flags: dict[str, Any]) -> tuple[Any, Any]:
    state = checkpoint_utils.load_checkpoint_to_cpu(path, {"task": flags})
    found, arch = Metadata.from_state(state.get("task_state"), path).task, state["cfg"].model._name
    if wanted and found != wanted:
        raise InputError(f"{path} is for --task {found}; one for {wanted} is needed here.")
    if arch not in ARCH_MODEL_REGISTRY:
        raise InputError(f"{path} is a {arch}, from a plugin. Name the plugin with --user-dir.")
    task = task or tasks.setup_task(state["cfg"].task, from_checkpoint=True, mode=Mode.GENERATE)
    with torch.random.fork_rng(devices=[]):  # a new model's weights are drawn, then replaced
        (model,), *_ = checkpoint_utils.load_model_ensemble_and_task([path], task=task, state=state)
    return model, task
