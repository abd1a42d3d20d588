"""Loading checkpoints outside fairseq's own commands."""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils, utils
from fairseq.models import ARCH_MODEL_REGISTRY

import mmdial_fairseq
from mmdial_fairseq.data.saved import Saved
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
    `task.autocast(model)`. DATA is not read until a split is loaded.
    """
    logging.getLogger("fairseq").setLevel(logging.WARNING)
    mmdial_fairseq.register()
    utils.import_user_module(Namespace(user_dir=user_dir and str(user_dir)))
    paths = utils.split_paths(str(path))
    for each in paths:
        saved = Saved.read(each)
        if task and saved.card.task != task:
            raise InputError(
                f"{each} is for --task {saved.card.task}; one for {task} is needed here."
            )
        if saved.arch not in ARCH_MODEL_REGISTRY:
            raise InputError(
                f"{each} is a {saved.arch}, from a plugin. Name the plugin with --user-dir."
            )
    overrides = {
        name: str(value) if isinstance(value, Path) else value
        for name, value in {"num_shards": 1, "shard_id": 0, **flags}.items()
        if value is not None
    }
    models, _, built = checkpoint_utils.load_model_ensemble_and_task(paths, {"task": overrides})
    for model in models:
        built.freeze(model.cuda() if torch.cuda.is_available() and not cpu else model)
    return models, built
